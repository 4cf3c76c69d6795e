// The patterns that the CPU engine rewrites a graph with, seen in the kernels that then run.
#include "engines/cpu/adapt.h"
#include "engines/cpu/harness.h"
#include "graph/quant_params.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::Not;

Value pointwise(Case& c, Value x, int64_t outputs) {
  return convolution_layer(c, x, {{{}, {}}, 1}, outputs);
}

/// It and `stored` need no copy to have channels last.
Value image(Case& c, int64_t batch, int64_t channels, int64_t side) {
  return move_axis(c.input({batch, side, side, channels}), 3, 1);
}

Value stored(Value x) { return move_axis(x, 1, 3); }

TEST(CpuRearranging, ALoneBatchNormIsOneFilter) {
  const auto kernels = check_random_graphs(10, kSumTolerance, [](Case& c) -> Values {
    const int64_t channels = c.between(2, 40);
    const Value x = pointwise(c, image(c, c.between(1, 2), 3, 5), channels);
    const Value normalized = (x * c.weight({channels, 1, 1})) + c.weight({channels, 1, 1});
    return {stored(x), stored(clamp(normalized, 0, kInfinity))};
  });
  EXPECT_THAT(kernels, ElementsAre("convolution", "depthwise"));
}

TEST(CpuRearranging, AGroupNormTakesMeansByChannel) {
  const auto kernels = check_random_graphs(20, kSumTolerance, [](Case& c) -> Values {
    const int64_t groups = c.between(1, 5);
    const int64_t channels = groups * c.between(groups == 1 ? 2 : 1, 9);
    const Value x = pointwise(c, image(c, c.between(1, 3), 3, c.between(4, 30)), channels);
    const Value rows = flatten(unflatten(x, 1, {groups, channels / groups}), 2, -1);
    const Value norm = c.builder.add(
        prim::Norm{true, 1e-5}, {rows, full(x, {rows.size(2)}, 1), full(x, {rows.size(2)}, 0)});
    return {stored(reshape(norm, x.shape()))};
  });
  EXPECT_THAT(kernels, Not(Contains("layer")));
  EXPECT_THAT(kernels, Contains("mean"));
}

TEST(CpuRearranging, AGateOfOneImageScalesTheWeights) {
  const auto kernels_for = [](int64_t batch) {
    return check_random_graphs(6, kSumTolerance, [&](Case& c) -> Values {
      const int64_t channels = c.between(2, 40);
      const Value x = image(c, batch, channels, 16);
      const Value gate = c.input({batch, channels, 1, 1});
      return {stored(pointwise(c, c.chance() ? x * gate : gate * x, c.between(1, 30)))};
    });
  };
  EXPECT_THAT(kernels_for(1), Contains("pack"));
  EXPECT_THAT(kernels_for(2), Not(Contains("pack")));
}

TEST(CpuRearranging, ProjectionsThatAreQuantizedAlikeAreOneMatMul) {
  const auto attention = [](Case& c, const std::array<int64_t, 3>& bits) {
    const Value x = c.input({5, 64});
    Values operands;
    for (const int64_t each : bits) {
      Value rows = c.builder.constant(c.random_tensor({16, 8 * each}, DType::Int8));
      if (each == 4) rows = c.builder.add(prim::Unpack{4, true, true}, {cast(rows, DType::UInt8)});
      const Value weight =
          dequantize(transpose(rows, 0, 1),
                     {c.weight({2, 16}) / 500, per_tensor_quant(rows, {1, 0}).zero_point});
      operands.push_back(transpose(reshape(matmul(x, weight), {1, 5, 2, 8}), 1, 2));
    }
    operands.push_back(full(x, {1, 1, 1, 1}, 0));
    return Values{c.builder.add(prim::Attention{0.3, false}, operands)};
  };
  for (const std::array<int64_t, 3> bits :
       {std::array<int64_t, 3>{8, 8, 8}, {4, 4, 4}, {4, 8, 8}}) {
    check_random_graphs(1, kSumTolerance, [&](Case& c) { return attention(c, bits); });
    Case c;
    EXPECT_EQ(computing_nodes(cpu::adapt(c.builder.finish(attention(c, bits)))),
              bits[0] == bits[1] ? "matmul add attention" : "matmul matmul matmul attention");
  }
}

TEST(CpuRearranging, ShiftedWindowsAreAttention) {
  const auto kernels = check_random_graphs(4, kSumTolerance, [](Case& c) -> Values {
    const int64_t batch = c.between(1, 2);
    const auto operand = [&] { return c.input({batch * 4, 3, 9, 8}); };
    const Value scores = matmul(operand() * 0.3, transpose(operand(), 2, 3)) + c.weight({3, 9, 9});
    const Value masked = unflatten(scores, 0, {batch, 4}) + c.weight({4, 1, 9, 9});
    const Value shares = softmax(prim::Softmax::Plain, flatten(masked, 0, 1), 3);
    return {transpose(matmul(shares, operand()), 1, 2)};
  });
  EXPECT_THAT(kernels, ElementsAre("attention"));
}

}  // namespace
}  // namespace taper::test
