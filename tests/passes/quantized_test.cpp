#include "passes/simplify_quantized.h"

#include "passes/optimize.h"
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

TEST(Quantized, AReshapeMovesBeforeDequantizingOnlyWhereBlocksSurviveIt) {
  int moved = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    Case c(seed);
    const Dims shape = random_factors(c, 72);
    Dims blocks = shape;
    for (int64_t& count : blocks) count = random_factors(c, count)[0];
    const Value x = dequantize(c.input(shape, DType::Int8), {c.weight(blocks), c.weight(blocks)});
    const Value view = reshape(x, to_shape(random_factors(c, 72)));
    const Rewritten inside = view_before_dequantizing(view);
    if (!inside) continue;
    ++moved;
    const auto results = run_reference(c.builder.finish({view, *inside}), c.inputs);
    EXPECT_TRUE(all_close({results[1]}, {results[0]}, 0)) << seed;
  }
  EXPECT_GT(moved, 100);
  EXPECT_LT(moved, 350);
}

TEST(Quantized, FakeQuantizeIsRecognizedInItsPartsWithTheSameValues) {
  for (const int64_t axis : {0, 1, 2}) {
    Case c;
    const Value whole = c.builder.add(prim::FakeQuantize{axis, 255, 1e-7}, {c.input({2, 3, 5})});
    const Graph parts = c.builder.finish({decompose_quantization(whole)});
    const Graph again = optimize(parts);
    EXPECT_EQ(again[again.outputs[0]].op, whole.node().op);
    EXPECT_TRUE(all_close(run_reference(again, c.inputs), run_reference(parts, c.inputs), 0));
  }
}

TEST(Quantized, ARoundTripGoesOnlyIfItChangesNothing) {
  const auto nodes_after = [](QuantParams second, int64_t low) {
    Case c;
    const Value x = c.input({4}, DType::Int8);
    const Value again = quantize(dequantize(x, per_tensor_quant(x, {0.1F, 3})),
                                 per_tensor_quant(x, second), {DType::Int8, low, 127});
    return computing_nodes(optimize(c.builder.finish({again})));
  };
  EXPECT_EQ(nodes_after({0.1F, 3}, -128), "");
  EXPECT_EQ(nodes_after({0.1F, 4}, -128), "dequantize quantize");
  EXPECT_EQ(nodes_after({0.1F, 3}, -127), "dequantize quantize");
}

TEST(Quantized, AClampBetweenEqualQuantizesIsQuantizedOnce) {
  const auto nodes_after = [](QuantParams second) {
    Case c;
    const Value x = c.input({500});
    const prim::Quantize bytes{DType::Int8, -128, 127};
    const QuantTensors first = per_tensor_quant(x, {0.013F, -20});
    const Value limited = clamp(dequantize(quantize(x, first, bytes), first), -0.31, 0.77);
    const Graph twice = c.builder.finish({quantize(limited, per_tensor_quant(x, second), bytes)});
    const Graph once = optimize(twice);
    EXPECT_TRUE(all_close(run_reference(once, c.inputs), run_reference(twice, c.inputs), 0));
    return computing_nodes(once);
  };
  EXPECT_EQ(nodes_after({0.013F, -20}), "clamp quantize");
  EXPECT_EQ(nodes_after({0.012F, -20}), "quantize dequantize clamp quantize");
}

TEST(Quantized, BlocksMustDivideTheTensor) {
  Case c;
  const Value x = c.input({4, 6}, DType::Int8);
  EXPECT_THAT(error_of([&] { dequantize(x, {c.weight({1, 4}), c.weight({1, 1})}); }),
              HasSubstr("do not divide"));
}

}  // namespace
}  // namespace taper::test
