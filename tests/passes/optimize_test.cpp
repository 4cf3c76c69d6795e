#include "passes/optimize.h"

#include <numbers>

#include "passes/decompose.h"
#include "passes/edge_cases.h"
#include "support/support.h"

namespace taper::test {
namespace {

using prim::Softmax;
using prim::Unary;

/// Optimizes, checks that the values stay the same, and returns what is left to compute.
std::string optimized(Case& c, const std::vector<Value>& outputs) {
  const Graph before = c.builder.finish(outputs);
  const Graph after = optimize(before);
  verify(after);
  EXPECT_TRUE(all_close(run_reference(after, c.inputs), run_reference(before, c.inputs), 2e-6));
  return computing_nodes(after);
}

Value convolve(Case& c, Value x) {
  return c.builder.add(prim::Convolution{{{.size = 3}, {.size = 3}}, 1},
                       {x, c.weight({4, 3, 3, 3}), c.weight({4})});
}

TEST(Optimize, TakesTheSideThatAConstantConditionSelects) {
  Case c;
  const Value x = c.input({2, 3});
  const Value never = cast(integer(c.builder, 0), DType::Bool);
  EXPECT_EQ(optimized(c, {select(never, exp(x), -c.input({3})), select(~never, abs(x), sin(x))}),
            "neg abs");
}

TEST(Optimize, FoldsPaddingAndBatchNormIntoAConvolution) {
  Case c;
  const Value y = convolve(c, pad(pad(c.input({1, 3, 6, 6}), 2, 0, 1), 3, 2, 1));
  EXPECT_EQ(optimized(c, {(y * c.weight({4, 1, 1})) + c.weight({4, 1, 1})}), "convolution");
}

TEST(Optimize, FindsALayerNormInTheNormOfShiftedRows) {
  Case c;
  Value x = c.input({3, 2000});
  const auto norm = [&](bool centered, Value center) {
    const Dims row = {x.size(1).value()};
    return c.builder.add(prim::Norm{centered, 1e-5}, {x - center, c.weight(row), c.weight(row)});
  };
  EXPECT_EQ(optimized(c, {norm(false, mean(x, {1}))}), "norm");
  EXPECT_EQ(optimized(c, {norm(true, slice(x, 1, 0, 1))}), "norm");
  EXPECT_EQ(optimized(c, {norm(false, slice(x, 1, 0, 1))}), "sub norm");
  EXPECT_EQ(optimized(c, {norm(true, mean(x, {0}))}), "reduce sub norm");
  x = c.input({3, 8});
  EXPECT_EQ(optimized(c, {norm(true, slice(x, 1, 0, 1))}), "sub norm");
}

TEST(Optimize, MergesSumsOfOneKindAlongNeighboringAxes) {
  Case c;
  const Value x = c.input({2, 3, 4, 5});
  const auto pooled = [&](int64_t width) {
    return c.builder.add(prim::Pool{prim::Pool::Mean, {{}, {.size = width}}, false}, {x});
  };
  EXPECT_EQ(optimized(c, {sum(sum(x, {3}), {0, 2})}), "reduce");
  EXPECT_EQ(optimized(c, {mean(pooled(5), {2, 3})}), "reduce");
  EXPECT_EQ(optimized(c, {sum(mean(x, {3}), {2})}), "reduce reduce");
  EXPECT_EQ(optimized(c, {mean(pooled(4), {2, 3})}), "pool reduce");
}

TEST(Optimize, DropsOnlyThePaddingThatIsCutOffAgain) {
  Case c;
  const Value x = c.input({3, 4});
  const auto shares = [&](double value) {
    return softmax(Softmax::Log, pad(x, 0, 0, 1, value), 0);
  };
  EXPECT_EQ(optimized(c, {slice(sum(pad(x, 0, 1, 1), {1}), 0, 1, 3)}), "reduce");
  EXPECT_EQ(optimized(c, {slice(sum(pad(x, 0, 1, 1), {1}), 0, 0, 3)}), "pad reduce");
  EXPECT_EQ(optimized(c, {slice(shares(-kInfinity), 0, 0, 3)}), "softmax");
  EXPECT_EQ(optimized(c, {slice(shares(0), 0, 0, 3)}), "pad softmax");
}

TEST(Optimize, UndoesTheSpellingOutOfEdgeCases) {
  Case c;
  const Value image = c.input({1, 2, 5, 5});
  Values originals;
  for (const auto kind : {prim::Pool::Max, prim::Pool::ArgMax})
    originals.push_back(
        c.builder.add(prim::Pool{kind, {{.size = 2}, {.size = 3}}, false}, {image}));
  for (const DType dtype : {DType::Int64, DType::Int16, DType::UInt8}) {
    for (const auto kind : {prim::Binary::Pow, prim::Binary::ShiftLeft, prim::Binary::ShiftRight})
      originals.push_back(binary(kind, c.input({9, 1}, dtype), c.input({1, 30}, dtype)));
  }
  for (const Value x : originals) {
    EXPECT_TRUE(has_edge_cases(c.builder.graph(), x.id()));
    EXPECT_EQ(optimized(c, {spell_out_edge_cases(x)}), x.node().op.name());
  }
}

TEST(Optimize, FoldsAScaleIntoAGroupedTransposedConvolution) {
  Case c;
  const prim::TransposedConvolution op{{{.size = 2, .stride = 2}}, 2};
  const Value y = c.builder.add(op, {c.input({1, 4, 5}), c.weight({4, 3, 2}), c.weight({6})});
  EXPECT_EQ(optimized(c, {y * c.weight({6, 1})}), "transposed_convolution");
}

TEST(Optimize, LeavesAConvolutionThatHasOtherUsersOrAScaleThatVariesInSpace) {
  Case c;
  const Value y = convolve(c, c.input({1, 3, 6, 6}));
  EXPECT_EQ(optimized(c, {y * c.weight({4, 1, 1}), y}), "convolution mul");
  EXPECT_EQ(optimized(c, {y * c.weight({4})}), "convolution mul");
}

TEST(Optimize, RecognizesActivationsInAnyOrderOfFactors) {
  Case c;
  const Value x = c.input({50}) * 3;
  const Value ramp = clamp(clamp(x + 3, 0, kInfinity), -kInfinity, 6);
  const Value curve = tanh((x + (x * x * x * 0.044715)) * std::sqrt(2 / std::numbers::pi)) + 1;
  EXPECT_EQ(optimized(c, {sigmoid(x) * x}), "mul silu");
  EXPECT_EQ(optimized(c, {ramp / 6}), "mul hardsigmoid");
  EXPECT_EQ(optimized(c, {x * ramp / 6}), "mul hardswish");
  EXPECT_EQ(optimized(c, {x * (ramp / 6)}), "mul hardswish");
  EXPECT_EQ(optimized(c, {x * 0.5 * curve}), "mul gelu_tanh");
  EXPECT_EQ(optimized(c, {(unary(Unary::Erf, x / std::numbers::sqrt2) + 1) * x * 0.5}), "mul gelu");
  // Near misses stay as they are.
  EXPECT_EQ(optimized(c, {x * sigmoid(x * 1.702)}), "mul mul sigmoid mul");
  EXPECT_EQ(optimized(c, {ramp / 6.001}), "mul add clamp div");
}

TEST(Optimize, RecognizesHandWrittenAttention) {
  Case c;
  const Value q = c.input({3, 5, 8});
  const Value k = c.input({3, 7, 8});
  const Value v = c.input({3, 7, 4});
  const Value shares =
      softmax(Softmax::Plain, c.input({5, 7}) + (matmul(q, transpose(k, 1, 2)) / 2.5), -1);
  EXPECT_EQ(optimized(c, {matmul(shares, v)}), "attention");
  EXPECT_EQ(optimized(c, {matmul(shares, v), shares}), "matmul div add softmax matmul");
}

TEST(Optimize, RecognizesAttentionWithSeveralBatchAxes) {
  Case c;
  const auto attention = [&](const Dims& bias) {
    const Value scores = matmul(c.input({2, 4, 3, 5, 8}), c.input({2, 4, 3, 8, 7}));
    return matmul(softmax(Softmax::Plain, scores + c.input(bias), -1), c.input({2, 4, 3, 7, 6}));
  };
  EXPECT_EQ(optimized(c, {attention({3, 5, 7})}), "attention");
  EXPECT_EQ(optimized(c, {attention({2, 4, 1, 1, 7})}), "attention");
  EXPECT_EQ(optimized(c, {attention({4, 1, 5, 7})}), "matmul add softmax matmul");
}

TEST(Optimize, PutsDecompositionsBackTogether) {
  Case c;
  const Value mask =
      select(c.input({1, 1, 5, 7}, DType::Bool), c.weight({1}), scalar(c.weight({1}), -kInfinity));
  const Value attention =
      c.builder.add(prim::Attention{0.3, true},
                    {c.input({2, 6, 5, 8}), c.input({2, 2, 7, 8}), c.input({2, 2, 7, 4}), mask});
  const Value norm =
      c.builder.add(prim::Norm{false, 1e-5}, {attention, c.weight({4}), c.weight({4})});
  const Graph whole = c.builder.finish({unary(Unary::HardSwish, unary(Unary::Silu, norm))});

  const Graph apart = rewrite(whole, [](Value x, const Uses& /*uses*/) { return decompose(x); });
  EXPECT_THAT(computing_nodes(apart), ::testing::Not(HasSubstr("attention")));
  EXPECT_TRUE(all_close(run_reference(apart, c.inputs), run_reference(whole, c.inputs), 1e-5));

  const Graph again = optimize(apart);
  EXPECT_EQ(computing_nodes(again), "select attention norm silu hardswish");
  const auto fused = std::ranges::find_if(
      again.nodes, [](const Node& node) { return node.op.is<prim::Attention>(); });
  EXPECT_TRUE(fused->op.as<prim::Attention>()->safe);
  EXPECT_EQ(again[fused->operands[1]].type.shape, (Shape{2, 2, 7, 8}));
  EXPECT_TRUE(all_close(run_reference(again, c.inputs), run_reference(whole, c.inputs), 1e-5));
}

TEST(Optimize, MergesOriginsAndKeepsTheHeaviestFirst) {
  Case c;
  c.builder.set_origins({std::make_shared<Origin>(Origin{.op = "conv"})});
  const Value y = convolve(c, c.input({1, 3, 6, 6}));
  c.builder.set_origins({std::make_shared<Origin>(Origin{.op = "norm"})});
  const Graph graph = optimize(c.builder.finish({(y * c.weight({4, 1, 1})) + c.weight({4, 1, 1})}));
  const Origins& origins = graph[graph.outputs[0]].origins;
  ASSERT_EQ(origins.size(), 2);
  EXPECT_EQ(origins[0]->op, "conv");
  EXPECT_EQ(origins[1]->op, "norm");
}

TEST(Optimize, TransposesAWeightWithoutCopyingAndLeavesLargeArithmeticLazy) {
  Case c;
  const Value weight = c.weight({100, 200});
  const Graph graph = optimize(c.builder.finish({transpose(weight, 0, 1), weight * 2}));
  EXPECT_EQ(graph[graph.outputs[0]].op.as<prim::Constant>()->tensor.data(),
            weight.as<prim::Constant>()->tensor.data());
  EXPECT_TRUE(graph[graph.outputs[1]].is_constant);
  EXPECT_EQ(graph[graph.outputs[1]].op.name(), "mul");
}

}  // namespace
}  // namespace taper::test
