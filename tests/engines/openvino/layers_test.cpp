// Holds what OpenVINO is given against the reference, and sees that it is given what it should be.
#include <cmath>

#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

using prim::Binary;
using prim::Unary;
using Build = std::function<Values(Case&)>;

/// These may give a number where PyTorch passes a NaN on.
bool may_lose_nan(const Node& node) {
  return node.op.is<prim::Softmax>() ||
         (node.op.is<prim::Pool>() && node.op.as<prim::Pool>()->kind == prim::Pool::Max);
}

Tensor with_nan_of(const Tensor& expected, const Tensor& actual) {
  if (!is_float(actual.dtype()) || actual.shape() != expected.shape()) return actual;
  std::vector<double> values = widen<double>(actual);
  for (size_t k = 0; const double value : widen<double>(expected)) {
    if (std::isnan(value)) values[k] = value;
    ++k;
  }
  return narrow(values, actual.dtype(), actual.shape());
}

/// Returns whether it ran in OpenVINO alone.
bool check(double tolerance, const Build& build, uint32_t seed = 0) {
  Case c(seed);
  const Graph graph = c.builder.finish(build(c));
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
  bool is_alone = false;
  const std::string error = error_of([&] {
    Session session(program_of(graph), {.device = "openvino", .threads = 2});
    std::vector<Tensor> outputs = run(session, c.inputs);
    const std::vector<Tensor> expected = run_reference(graph, c.inputs);
    for (size_t k = 0; k < outputs.size() && std::ranges::any_of(graph.nodes, may_lose_nan); ++k)
      outputs[k] = with_nan_of(expected[k], outputs[k]);
    EXPECT_TRUE(all_close(outputs, expected, tolerance));
    const auto counts = session.node_counts();
    is_alone = counts.size() == 1 && counts.contains("openvino");
  });
  EXPECT_EQ(error, "no error");
  return is_alone;
}

/// Returns the share of the graphs that ran in OpenVINO alone.
double check_seeds(int count, double tolerance, const Build& build) {
  count *= test_effort();
  int alone = 0;
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed)
    alone += check(tolerance, build, seed) ? 1 : 0;
  return static_cast<double>(alone) / count;
}

/// So that even a graph that only moves data is worth a payload.
Build with_arithmetic(const Build& build) {
  return [=](Case& c) {
    Values outputs = build(c);
    for (Value& output : outputs) output = abs(cast(output, DType::Float32) - 3);
    return outputs;
  };
}

TEST(OpenvinoLayers, Products) {
  EXPECT_EQ(check_seeds(20, kSumTolerance, random_product), 1);
  EXPECT_EQ(check_seeds(20, kSumTolerance, random_batched_product), 1);
}

TEST(OpenvinoLayers, Convolutions) {
  for (const auto build : {random_convolution, random_pointwise_convolution,
                           random_depthwise_convolution, random_transposed_convolution})
    EXPECT_GT(check_seeds(30, kSumTolerance, build), 0.1);
}

TEST(OpenvinoLayers, Attention) { EXPECT_EQ(check_seeds(30, kSumTolerance, random_attention), 1); }

TEST(OpenvinoLayers, AttentionThatIsSeveralBlocksWideMeetsANumberForEachRow) {
  for (const int64_t width : {48, 96, 128}) {
    for (const bool is_written_out : {false, true}) {
      EXPECT_TRUE(check(kSumTolerance, [&](Case& c) {
        const Value q = c.input({1, 2, 70, 16});
        const Value v = c.input({1, 2, 20, width});
        if (is_written_out) {
          const Value weights =
              softmax(prim::Softmax::Plain, matmul(q, c.input({1, 2, 16, 20})), 3);
          return Values{matmul(weights, v) * c.input({1, 1, 70, 1})};
        }
        return Values{c.builder.add(prim::Attention{0.25, true},
                                    {q, c.input({1, 2, 20, 16}), v, c.input({1, 1, 70, 20})})};
      }));
    }
  }
}

TEST(OpenvinoLayers, ATransposedConvolutionMayAddAWholeStride) {
  check(kSumTolerance, [](Case& c) {
    const prim::Window window{.size = 1, .pad_before = 1, .pad_after = -1};
    return Values{c.builder.add(prim::TransposedConvolution{{window}, 1},
                                {c.input({2, 1, 4}), c.weight({1, 2, 1}), c.weight({2})})};
  });
}

TEST(OpenvinoLayers, Pool) { EXPECT_GT(check_seeds(60, kTolerance, random_pool), 0.6); }
TEST(OpenvinoLayers, Resize) { EXPECT_GT(check_seeds(40, kSumTolerance, random_resize), 0.6); }
TEST(OpenvinoLayers, Softmax) { EXPECT_EQ(check_seeds(30, kTolerance, random_softmax), 1); }
TEST(OpenvinoLayers, Norm) { EXPECT_EQ(check_seeds(20, 5e-5, random_norm), 1); }
TEST(OpenvinoLayers, Reduce) { EXPECT_GT(check_seeds(60, kSumTolerance, random_reduction), 0.3); }
TEST(OpenvinoLayers, ArgReduceAndCumulate) {
  EXPECT_GT(check_seeds(30, kTolerance, random_arg_reduce_and_cumulate), 0.2);
}
TEST(OpenvinoLayers, Movement) {
  EXPECT_GT(check_seeds(30, 0, with_arithmetic(random_movement)), 0.2);
}
TEST(OpenvinoLayers, Indexing) { check_seeds(30, kTolerance, with_arithmetic(random_indexing)); }

TEST(OpenvinoLayers, ElementwiseChains) {
  check_seeds(80, kTolerance, [](Case& c) {
    const Values outputs = random_elementwise_chain(c);
    // A payload does not round to 16 bits between its layers, and a comparison may magnify that.
    const auto is_half = [](const Node& node) { return node.type.dtype == DType::Float16; };
    return std::ranges::any_of(c.builder.graph().nodes, is_half) ? Values() : outputs;
  });
}

TEST(OpenvinoLayers, SixteenBitFloatsAreRoundedAtTheOutputs) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    EXPECT_TRUE(check(0, [&](Case& c) {
      const Value x = cast(c.input({200}, dtype), DType::Float32);
      return Values{cast((x * 3) + 0.125, dtype)};
    }));
  }
}

TEST(OpenvinoLayers, Bfloat16IsRoundedToTheNearestEvenAtAnyMagnitude) {
  std::vector<double> values = {0, NAN, kInfinity, -kInfinity, 3.4e38};
  for (const double unit : {0x1p-100, 0x1p-9, -0x1p-8, 1.0, -0x1p20, 0x1p119}) {
    for (int quarters = 4 * 256; quarters < 4 * 512; ++quarters)
      values.push_back(unit * quarters / 4);
  }
  EXPECT_TRUE(check(0, [&](Case& c) {
    return Values{cast(-c.input(floats({std::ssize(values)}, values)), DType::BFloat16)};
  }));
}

TEST(OpenvinoLayers, ATestForNanLeavesItsOperandAlone) {
  EXPECT_TRUE(check(kTolerance, [](Case& c) {
    const Value x = c.input({64}) + c.input({64});
    return Values{clamp(x, 0, kInfinity), exp(x), select(is_nan(x), scalar(x, 0), x)};
  }));
}

TEST(OpenvinoLayers, SpecialValues) {
  Case sample;
  for (size_t k = 0; k < special_values(sample).size(); ++k) {
    if (special_values(sample)[k].node().op.name() == "gelu") continue;  // See below.
    check(kTolerance, [&](Case& c) { return Values{special_values(c)[k]}; });
  }
}

TEST(OpenvinoLayers, FunctionsAreAccurateOverTheirRange) {
  const std::vector<float> points = sample_points();
  for (int kind = 0; kind <= Unary::HardSwish; ++kind) {
    if (kind == Unary::Not) continue;
    Case c;
    const Value x = c.input(Tensor::copy_of(TensorView(points, {std::ssize(points)})));
    const Graph graph = c.builder.finish({unary(static_cast<Unary::Kind>(kind), x)});
    Session session(program_of(graph), {.device = "openvino"});
    const std::vector<double> got = widen<double>(run(session, c.inputs)[0]);
    const std::vector<double> exact = widen<double>(run_reference(graph, c.inputs)[0]);
    for (size_t k = 0; k < points.size(); ++k) {
      // The exponential overflows a little early, and GELU gives NaN for infinity.
      if (std::isnan(points[k]) || std::abs(exact[k]) > 2e38) continue;
      const bool is_same = got[k] == exact[k] || (std::isnan(got[k]) && std::isnan(exact[k]));
      if (is_same || std::abs(got[k] - exact[k]) <= (1e-5 * std::abs(exact[k])) + 1e-6) continue;
      ADD_FAILURE() << to_string(static_cast<Unary::Kind>(kind)) << "(" << points[k] << ") is "
                    << got[k] << ", not " << exact[k];
      break;
    }
  }
}

}  // namespace
}  // namespace taper::test
