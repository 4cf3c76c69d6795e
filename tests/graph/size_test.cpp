#include "base/integers.h"
#include "support/support.h"

namespace taper::test {
namespace {

Size n() { return Size::symbol("n", {1, 8}); }
Size m() { return Size::symbol("m", {2, 100}); }

TEST(Size, EqualByArithmeticIsEqual) {
  EXPECT_EQ((n() + 1) * (n() - 1), (n() * n()) - 1);
  EXPECT_EQ(n() * m(), m() * n());
  EXPECT_EQ(floor_div(n() * m() * 6, m() * 2), n() * 3);
  EXPECT_EQ(floor_div((n() * 4) + 3, 2), (n() * 2) + 1);
  EXPECT_EQ(min(n(), m()), min(m(), n()));
  EXPECT_EQ(max(n(), 0), n());
  EXPECT_EQ(floor_div(m() + 1, 2), floor_div(m() - 1, 2) + 1);
  EXPECT_EQ(floor_div(floor_div(m(), 2), 3), floor_div(m(), 6));
  EXPECT_EQ(max(max(n(), m()), n()), max(n(), m()));
  EXPECT_EQ((n() - n()).value(), 0);
  EXPECT_NE(n(), m());
}

TEST(Size, MayBeUnbounded) {
  const Size any = Size::symbol("any", {2, kUnbounded});
  EXPECT_EQ(((any * any) - 1).bounds(), (Bounds{3, kUnbounded}));
  EXPECT_EQ((-floor_div(any, 2)).bounds(), (Bounds{-kUnbounded, -1}));
  EXPECT_EQ(min(any, 9).bounds(), (Bounds{2, 9}));
  EXPECT_EQ(min(any, kUnbounded), any);
}

TEST(Size, FromDataIsBoundedByHowTheDataIsMade) {
  Builder builder;
  const Value x = builder.input({DType::Float32, {n(), 3}});
  const Value count = sum(cast(x > 0, DType::Int64), {0, 1});
  EXPECT_EQ(to_size(count).bounds(), (Bounds{0, 24}));
  EXPECT_EQ(to_size(count * 2 - 1, {0, 99}).bounds(), (Bounds{0, 47}));
  EXPECT_EQ(to_size(cast(cast(integer(builder, m()), DType::Float64) * 0.7, DType::Int64)).bounds(),
            (Bounds{1, 70}));
  EXPECT_EQ(to_size(cast(sum(x, {0, 1}), DType::Int64)).bounds(), Bounds());
  EXPECT_EQ(to_size(integer(builder, n() + 1)), n() + 1);
}

TEST(Size, Prints) {
  EXPECT_EQ(to_string((n() * m() * 2) - n() + 3), "2*m*n - n + 3");
  EXPECT_EQ(n().symbol_name(), "n");
  EXPECT_EQ((n() + 1).symbol_name(), "");
  EXPECT_THAT(error_of([] { n().value(); }), HasSubstr("the size n varies"));
}

TEST(Size, AgreesWithIntegersAndStaysInItsBounds) {
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    Case c(seed);
    const Bindings bindings = {{"n", c.between(1, 8)}, {"m", c.between(2, 100)}};
    std::vector<std::pair<Size, int64_t>> known = {
        {n(), bindings.at("n").value()}, {m(), bindings.at("m").value()}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 7; ++step) {
      const auto [a, x] = known[c.between(0, std::ssize(known) - 1)];
      const auto [b, y] = known[c.between(0, 2)];
      const std::vector<std::pair<Size, int64_t>> choices = {{a + b, x + y},
                                                             {a - b, x - y},
                                                             {a * b, x * y},
                                                             {floor_div(a, b), floor_div(x, y)},
                                                             {min(a, b), std::min(x, y)},
                                                             {max(a, b), std::max(x, y)}};
      const auto& [size, value] = known.emplace_back(choices[c.between(0, 5)]);
      ASSERT_EQ(size.substitute(bindings).value(), value) << to_string(size);
      ASSERT_TRUE(size.bounds().min <= value && value <= size.bounds().max) << to_string(size);
    }
  }
}

}  // namespace
}  // namespace taper::test
