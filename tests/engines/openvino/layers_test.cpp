// Compares what OpenVINO is given with the reference, and sees that it is given what it should be.
#include <cmath>

#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

using prim::Binary;
using prim::Unary;
using Build = std::function<Values(Case&)>;

/// How many nodes each engine ran.
using Counts = std::map<std::string, int64_t>;

Counts run_and_compare(double tolerance, const Build& build, uint32_t seed) {
  Case c(seed);
  const Graph graph = c.builder.finish(build(c));
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
  Counts counts;
  const std::string error = error_of([&] {
    Session session(program_of(graph), {.device = "openvino", .threads = 2});
    EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), tolerance));
    counts = session.node_counts();
  });
  EXPECT_EQ(error, "no error");
  return counts;
}

/// Returns whether it ran in OpenVINO alone.
[[nodiscard]] bool check(double tolerance, const Build& build, uint32_t seed = 0) {
  const Counts counts = run_and_compare(tolerance, build, seed);
  return counts.size() == 1 && counts.contains("openvino");
}

/// Checks graphs until `count` of them have run in OpenVINO alone. It refuses some, whose nodes are
/// then shared with other engines, but `least_share` must be taken whole.
void check_seeds(int count, double tolerance, const Build& build, double least_share = 1) {
  count *= test_effort();
  int alone = 0;
  for (int seed = 0; alone < count && !::testing::Test::HasFailure(); ++seed) {
    ASSERT_LT(seed * least_share, count) << "OpenVINO ran only " << alone << " graphs by itself";
    alone += check(tolerance, build, seed) ? 1 : 0;
  }
}

/// So that even a graph that only moves data is worth a payload.
Build with_arithmetic(const Build& build) {
  return [=](Case& c) {
    Values outputs = build(c);
    for (Value& output : outputs) output = abs(cast(output, DType::Float32) - 3);
    return outputs;
  };
}

TEST(OpenvinoLayers, MatMul) {
  check_seeds(20, kSumTolerance, random_matmul);
  check_seeds(20, kSumTolerance, random_batched_matmul);
}

TEST(OpenvinoLayers, Convolutions) {
  // Most of these have a window that may hold nothing but padding.
  check_seeds(8, kSumTolerance, random_convolution, 0.05);
  check_seeds(20, kSumTolerance, random_pointwise_convolution);
  check_seeds(12, kSumTolerance, random_depthwise_convolution, 0.2);
  check_seeds(16, kSumTolerance, random_transposed_convolution, 0.4);
}

TEST(OpenvinoLayers, Attention) { check_seeds(30, kSumTolerance, random_attention); }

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

TEST(OpenvinoLayers, ATransposedConvolutionThatAddsAWholeStrideStaysOutside) {
  EXPECT_FALSE(check(kSumTolerance, [](Case& c) {
    const prim::Window window{.size = 1, .pad_before = 1, .pad_after = -1};
    return Values{c.builder.add(prim::TransposedConvolution{{window}, 1},
                                {c.input({2, 1, 4}), c.weight({1, 2, 1}), c.weight({2})})};
  }));
}

TEST(OpenvinoLayers, Pool) { check_seeds(60, kTolerance, random_pool); }
TEST(OpenvinoLayers, Resize) { check_seeds(40, kSumTolerance, random_resize, 0.9); }
TEST(OpenvinoLayers, Softmax) { check_seeds(30, kTolerance, random_softmax); }
TEST(OpenvinoLayers, Norm) { check_seeds(20, 5e-5, random_norm); }
TEST(OpenvinoLayers, Reduce) { check_seeds(35, kSumTolerance, random_reduction, 0.4); }
TEST(OpenvinoLayers, ArgReduceAndCumSum) {
  check_seeds(15, kTolerance, random_arg_reduce_and_cumsum, 0.25);
}
TEST(OpenvinoLayers, Movement) { check_seeds(18, 0, with_arithmetic(random_movement), 0.4); }

TEST(OpenvinoLayers, IndicesOfUnknownRangeStayOutside) {
  for (uint32_t seed = 0; seed < 10; ++seed)
    EXPECT_FALSE(check(kTolerance, with_arithmetic(random_indexing), seed));
}

TEST(OpenvinoLayers, IndicesThatAreKnownToBeInRange) {
  check_seeds(20, 0, with_arithmetic([](Case& c) {
                const Value x =
                    c.strided_input({c.between(2, 5), c.between(2, 5), c.between(2, 5)});
                const int64_t axis = c.between(0, 1);
                const auto found = [&](int64_t along) {
                  const Value scores = c.input({3, x.size(along).value()});
                  return c.builder.add(prim::ArgReduce{c.chance(), 1}, {scores});
                };
                const Value from_end = found(axis) - integer(c.builder, x.size(axis));
                const Dims order = c.random_order(x.size(axis).value());
                const Value distinct = c.builder.constant(integers({std::ssize(order)}, order));
                return Values{gather(x, axis, {found(axis)}), gather(x, axis, {from_end}, true),
                              gather(x, axis, {from_end, found(axis + 1)}, true),
                              c.builder.add(prim::Scatter{axis, false, false},
                                            {x, c.input(fixed_dims(x.shape())), distinct})};
              }));
}

/// On floats and bools, which have no range that OpenVINO could refuse.
Values random_chain(Case& c, DType dtype) {
  const Dims shape = {c.between(1, 4), c.between(1, 70)};
  Values values = {c.strided_input(shape, dtype), c.input({shape[0], 1}, dtype),
                   c.input({shape[1]}, dtype)};
  for (int64_t steps = c.between(1, 10); steps > 0; --steps) {
    const Value a = values.back();
    const Value b = values[c.between(0, std::ssize(values) - 1)];
    // These round nothing, so it does not matter that a payload keeps more digits than float16.
    const Values exact = {-a, floor(a), clamp(a, -1, 2), maximum(a, b), select(a < b, b, -a)};
    values.push_back(exact[c.between(0, std::ssize(exact) - 1)]);
  }
  return {binary(c.one_of({Binary::Add, Binary::Sub, Binary::Mul}), values.back(), values[0]),
          values.back() <= values[1]};
}

TEST(OpenvinoLayers, ElementwiseChainsOfOneType) {
  check_seeds(15, 0, [](Case& c) { return random_chain(c, DType::Float32); });
  check_seeds(15, 0, [](Case& c) { return random_chain(c, DType::Float16); });
}

TEST(OpenvinoLayers, ElementwiseChainsOfMixedTypes) {
  const auto without_float16 = [](Case& c) {
    // A payload does not round to 16 bits between its layers, and a comparison may magnify that.
    const auto is_half = [](const Node& node) { return node.type.dtype == DType::Float16; };
    for (;;) {
      const Values outputs = random_elementwise_chain(c);
      if (std::ranges::none_of(c.builder.finish(outputs).nodes, is_half)) return outputs;
    }
  };
  check_seeds(10, kTolerance, without_float16, 0.1);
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
  std::vector<std::string> outside;
  for (size_t k = 0; k < special_values(sample).size(); ++k) {
    const std::string name(special_values(sample)[k].node().op.name());
    if (name == "gelu") continue;  // See below.
    if (!check(kTolerance, [&](Case& c) { return Values{special_values(c)[k]}; }))
      outside.push_back(name);
  }
  // A single cast is too little work for a payload.
  EXPECT_THAT(outside, ElementsAre("cast", "floor_div", "trunc_div", "mod", "fmod", "atan2"));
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
    EXPECT_THAT(session.node_counts(), ElementsAre(::testing::Key("openvino")));
    for (size_t k = 0; k < points.size(); ++k) {
      if (kind == Unary::Gelu && points[k] == INFINITY) continue;  // It gives NaN.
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
