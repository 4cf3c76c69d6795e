// Each kernel against the definition that its rule gives every other engine.
#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

/// Up to four steps are unrolled, and the reference runs no loops here.
Dims small_matrices(Case& c, bool is_square) {
  const int64_t steps = c.between(1, 4);
  const int64_t other = is_square ? steps : c.between(steps, 19);
  return c.chance() ? Dims{c.between(1, 9), steps, other} : Dims{c.between(1, 9), other, steps};
}

Value ones_on_diagonal(Value like) {
  const auto positions = [&](int64_t axis) {
    return along_axis(iota(like.builder(), like.size(axis)), axis, 3);
  };
  return cast(equal(positions(1), positions(2)), like.dtype());
}

TEST(LinearAlgebraKernels, SolvesAndFactorsOfAnyStrides) {
  const auto kernels = check_random_graphs(60, 1e-4, [](Case& c) {
    const Dims shape = small_matrices(c, true);
    const Value noise = c.strided_input(shape);
    const Value a = noise + (ones_on_diagonal(noise) * 9);
    const Value b = c.strided_input({c.chance() ? 1 : shape[0], shape[1], c.between(1, 19)});
    const Value any = c.strided_input(small_matrices(c, false));
    return Values{
        call_aten(c, "linalg_solve", {{flip(a, 1)}, {b}, {true}})[0],
        call_aten(c, "linalg_solve_triangular", {{a}, {b}, {c.chance()}, {true}, {c.chance()}})[0],
        call_aten(c, "linalg_cholesky", {{a}, {c.chance()}})[0],
        call_aten(c, "linalg_lu_factor", {{any}, {true}})[0],
        call_aten(c, "linalg_qr", {{any}, {std::string(c.one_of({"reduced", "complete"}))}})[0]};
  });
  EXPECT_THAT(kernels,
              ::testing::IsSupersetOf({"lu", "lower", "upper", "cholesky", "qr", "reflect"}));
}

}  // namespace
}  // namespace taper::test
