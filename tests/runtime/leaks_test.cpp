#include "graph/control.h"
#include "support/support.h"

namespace taper::test {
namespace {

// With more sizes than a session keeps plans for, a branch, state, and calls that fail.
TEST(Leaks, AHundredThousandCallsKeepNothing) {
  constexpr int64_t kLongest = 20;
  Case c;
  const Value x = c.builder.input({DType::Float32, {Size::symbol("n", {1, kLongest}), 2}});
  const Value index = c.builder.input({DType::Int64, {1}});
  const Value total = c.builder.input({DType::Float32, {1, 2}});
  const Value row = gather(x, 0, {index});
  const Values chosen =
      branch(sum(row, {1}) > 0, [&] { return Values{row}; }, [&] { return Values{-row}; });
  Session session(
      program_of(c.builder.finish({chosen[0], total + row}), {{"total", floats({1, 2}, {0, 0})}}),
      {.threads = 1});
  std::vector<Tensor> inputs;
  for (int64_t rows = 1; rows <= kLongest; ++rows) inputs.push_back(c.random_tensor({rows, 2}));
  const Tensor good = integers({1}, {0});
  const Tensor bad = integers({1}, {kLongest});

  const auto live_after = [&](int64_t calls) {
    int64_t failures = 0;
    for (int64_t call = 0; call < calls; ++call) {
      const Tensor& rows = inputs[call / 100 % kLongest];
      failures += error_of([&] { session.run({rows, call % 100 == 7 ? bad : good}); }) != "no error"
                      ? 1
                      : 0;
    }
    EXPECT_EQ(failures, calls / 100);
    return live_allocation_count();
  };
  const int64_t warm = live_after(4'000);
  EXPECT_EQ(live_after(100'000), warm);
}

}  // namespace
}  // namespace taper::test
