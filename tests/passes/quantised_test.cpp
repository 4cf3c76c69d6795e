#include "passes/quantised.h"

#include "passes/optimise.h"
#include "support/support.h"

namespace taper::test {
namespace {

Dims random_factors(Case& c, int64_t rest) {
  Dims factors;
  while (rest > 1 && factors.size() < 3) {
    const int64_t factor = c.between(1, 12);
    if (rest % factor == 0) rest /= factors.emplace_back(factor);
  }
  factors.push_back(rest);
  return factors;
}

TEST(Quantised, AReshapeMovesBeforeDequantisingOnlyWhereBlocksSurviveIt) {
  int moved = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    Case c(seed);
    const Dims shape = random_factors(c, 72);
    Dims blocks = shape;
    for (int64_t& count : blocks) count = random_factors(c, count)[0];
    const Value x = dequantise(c.input(shape, DType::Int8), {c.weight(blocks), c.weight(blocks)});
    const Value view = reshape(x, to_shape(random_factors(c, 72)));
    const Rewritten inside = view_before_dequantising(view);
    if (!inside) continue;
    ++moved;
    const auto results = run_reference(c.builder.finish({view, *inside}), c.inputs);
    EXPECT_TRUE(all_close({results[1]}, {results[0]}, 0)) << seed;
  }
  EXPECT_GT(moved, 100);
  EXPECT_LT(moved, 350);
}

TEST(Quantised, DiscretiseIsRecognisedInItsPartsWithTheSameValues) {
  for (const int64_t axis : {0, 1, 2}) {
    Case c;
    const Value whole = c.builder.add(prim::Discretise{axis, 255, 1e-7}, {c.input({2, 3, 5})});
    const Graph parts = c.builder.finish({decompose_quantisation(whole)});
    const Graph again = optimise(parts);
    EXPECT_EQ(again[again.outputs[0]].op, whole.node().op);
    EXPECT_TRUE(all_close(run_reference(again, c.inputs), run_reference(parts, c.inputs), 0));
  }
}

TEST(Quantised, ARoundTripGoesOnlyIfItChangesNothing) {
  const auto nodes_after = [](Affine second, int64_t low) {
    Case c;
    const Value x = c.input({4}, DType::Int8);
    const Value again = quantise(dequantise(x, fixed_grid(x, {0.1F, 3})), fixed_grid(x, second),
                                 {DType::Int8, low, 127});
    return computing_nodes(optimise(c.builder.finish({again})));
  };
  EXPECT_EQ(nodes_after({0.1F, 3}, -128), "");
  EXPECT_EQ(nodes_after({0.1F, 4}, -128), "dequantise quantise");
  EXPECT_EQ(nodes_after({0.1F, 3}, -127), "dequantise quantise");
}

TEST(Quantised, AClampBetweenRoundingsToOneGridIsRoundedOnce) {
  const auto nodes_after = [](Affine second) {
    Case c;
    const Value x = c.input({500});
    const prim::Quantise bytes{DType::Int8, -128, 127};
    const Grid first = fixed_grid(x, {0.013F, -20});
    const Value limited = clamp(dequantise(quantise(x, first, bytes), first), -0.31, 0.77);
    const Graph twice = c.builder.finish({quantise(limited, fixed_grid(x, second), bytes)});
    const Graph once = optimise(twice);
    EXPECT_TRUE(all_close(run_reference(once, c.inputs), run_reference(twice, c.inputs), 0));
    return computing_nodes(once);
  };
  EXPECT_EQ(nodes_after({0.013F, -20}), "clamp quantise");
  EXPECT_EQ(nodes_after({0.012F, -20}), "quantise dequantise clamp quantise");
}

TEST(Quantised, BlocksMustDivideTheTensor) {
  Case c;
  const Value x = c.input({4, 6}, DType::Int8);
  EXPECT_THAT(error_of([&] { dequantise(x, {c.weight({1, 4}), c.weight({1, 1})}); }),
              HasSubstr("do not divide"));
}

}  // namespace
}  // namespace taper::test
