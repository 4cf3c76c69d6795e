#include "graph/size_search.h"

#include "base/integers.h"
#include "support/support.h"

namespace taper::test {
namespace {

constexpr int64_t kLongestSide = 24;

/// A size, with its value for each height and width.
struct Tabulated {
  Size size;
  Dims values;
};

Tabulated combined(Builder& builder, int64_t kind, const Tabulated& a, const Tabulated& b) {
  const auto apply = [&](const Size& x, const Size& y) -> Size {
    const auto real = [&](const Size& size) {
      return cast(integer(builder, size), DType::Float64);
    };
    switch (kind) {
      case 0: return x + y;
      case 1: return x - y;
      case 2: return min(x * y, 9999);
      case 3: return max(x, y);
      case 4: return floor_div(x * 7, max(y, 1));
      case 5: return to_size(real(x) * (5.5 / real(max(y, 1))));
      case 6:
        return to_size(ceil(binary(prim::Binary::Pow, real(max(x, 0)), scalar(real(y), 0.7))));
      default: return to_size(integer(builder, x) & integer(builder, y));
    }
  };
  Tabulated result{.size = apply(a.size, b.size), .values = {}};
  for (size_t k = 0; k < a.values.size(); ++k)
    result.values.push_back(apply(a.values[k], b.values[k]).value());
  return result;
}

TEST(SizeSearch, IsNeverBelowTheMaximumOfCallsThatPassTheCheck) {
  int64_t exact = 0;
  constexpr int64_t kSeeds = 100;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    Case c(seed);
    std::vector<Tabulated> known = {{Size::symbol("h", {0, kLongestSide - 1}), {}},
                                    {Size::symbol("w", {1, kLongestSide}), {}}};
    for (int64_t k = 0; k < kLongestSide * kLongestSide; ++k) {
      known[0].values.push_back(k / kLongestSide);
      known[1].values.push_back((k % kLongestSide) + 1);
    }
    const auto any = [&] { return known[c.between(0, std::ssize(known) - 1)]; };
    for (int step = 0; step < 4; ++step) {
      const Tabulated other = any();
      known.push_back(combined(c.builder, c.between(0, 7), known.back(), other));
    }
    const Tabulated checked = any();
    const int64_t limit = checked.values[c.between(0, std::ssize(checked.values) - 1)];
    check(integer(c.builder, checked.size) <= integer(c.builder, limit), "too large");

    int64_t largest = -kUnbounded;
    for (size_t k = 0; k < checked.values.size(); ++k) {
      if (checked.values[k] <= limit) largest = std::max(largest, known.back().values[k]);
    }
    const int64_t found = SizeSearch(c.builder.graph()).largest(known.back().size);
    ASSERT_GE(found, largest) << "seed " << seed;
    exact += found == largest ? 1 : 0;
  }
  EXPECT_GT(exact, kSeeds * 3 / 4);
}

TEST(SizeSearch, BoundsDataOnlyAsFarAsChecksDo) {
  Builder builder;
  const Size a = to_size(builder.input({DType::Int64, {}}), {.min = 0});
  const Size b = to_size(builder.input({DType::Int64, {}}));
  check(integer(builder, a + b) <= integer(builder, 1000), "too large");
  EXPECT_EQ(SizeSearch(builder.graph()).largest(a), kUnbounded);
  EXPECT_EQ(SizeSearch(builder.graph()).largest(b), 1000);
  check(integer(builder, -5) <= integer(builder, b), "too small");
  EXPECT_EQ(SizeSearch(builder.graph()).largest(a), 1005);
}

}  // namespace
}  // namespace taper::test
