#include "tools/checker/check.h"

#include <algorithm>

#include "graph/control.h"
#include "graph/custom_call.h"
#include "graph/quant_params.h"
#include "runtime/devices.h"
#include "support/support.h"

namespace taper::test {
namespace {

using checker::Fault;
using checker::Report;
using ::testing::IsEmpty;
using ::testing::SizeIs;

/// Gives what a faulty kernel makes of a node's right value, from the graph that it is in.
using Flaw = std::function<Value(const Graph& graph, const Node& node, Value right)>;

/// The CPU engine, which is handed each graph with a flaw worked in.
class FlawedEngine : public Engine {
 public:
  FlawedEngine(std::unique_ptr<Engine> sound, Flaw flaw)
      : sound_(std::move(sound)), flaw_(std::move(flaw)) {}

  std::string_view name() const override { return "flawed"; }
  int threads() const override { return 1; }
  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return sound_->why_unsupported(graph, id);
  }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    Builder builder;
    std::map<NodeId, Value> values;
    for (const NodeId id : graph.inputs) values.emplace(id, builder.input(graph[id].type));
    const auto values_of = [&](const std::vector<NodeId>& ids) {
      std::vector<Value> found;
      found.reserve(ids.size());
      for (const NodeId id : ids) found.push_back(values.at(id));
      return found;
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (!node.op.is<prim::Input>())
        values.emplace(id, flaw_(graph, node, builder.add(node.op, values_of(node.operands))));
    }
    return sound_->prepare(builder.finish(values_of(graph.outputs)), carried);
  }

 private:
  std::unique_ptr<Engine> sound_;
  Flaw flaw_;
};

EngineFactory engines_with(const Flaw& flaw, const Program& program,
                           const SessionOptions& session = {.device = "cpu", .threads = 1}) {
  return [flaw, open = engine_factory(program, session)] {
    Engines engines = open();
    if (flaw) engines[0] = std::make_unique<FlawedEngine>(std::move(engines[0]), flaw);
    return engines;
  };
}

Report check_with(const Flaw& flaw, const Program& program, const std::vector<Tensor>& inputs,
                  const std::optional<Program>& source = {}) {
  return checker::check(program, {"given", {{inputs}}},
                        {.source = source, .open_engines = engines_with(flaw, program)});
}

bool is_named(const Node& node, std::string_view name) { return node.op.name() == name; }

Flaw scaling(const std::string& primitive, double factor) {
  return [=](const Graph& /*graph*/, const Node& node, Value right) {
    return is_named(node, primitive) ? right * factor : right;
  };
}

/// Each of its primitives is there once.
Program network(Case& test) {
  const Value hidden = tanh(matmul(test.input({4, 8}), test.weight({8, 8})) * 0.25);
  return program_of(
      test.builder.finish({softmax(prim::Softmax::Plain, sin(hidden) + exp(hidden), 1)}));
}

TEST(Check, PassesASoundEngine) {
  Case test;
  const Program program = network(test);
  const Report report = check_with({}, program, test.inputs);
  EXPECT_TRUE(report.is_right());
  EXPECT_THAT(report.faults, IsEmpty());
  EXPECT_GT(report.outcomes[0].error, 0);
}

TEST(Check, BlamesTheWrongKernelAndNoneThatInheritsItsError) {
  for (const std::string primitive : {"matmul", "tanh", "sin", "exp", "softmax"}) {
    Case test;
    const Program program = network(test);
    const Report report = check_with(scaling(primitive, 1.01), program, test.inputs);
    ASSERT_THAT(report.faults, SizeIs(1)) << primitive;
    const Fault& fault = report.faults[0];
    EXPECT_FALSE(report.is_right());
    EXPECT_EQ(fault.kind, Fault::Device);
    EXPECT_EQ(fault.primitive, primitive);
    EXPECT_EQ(fault.engine, "flawed");
    EXPECT_NEAR(fault.difference.error, 0.01, 1e-4);
    EXPECT_LT(fault.error_before, 1e-5);
  }
}

TEST(Check, GivesAReproducerThatFailsOnlyOnTheFlawedEngine) {
  Case test;
  const Program program = network(test);
  const Flaw flaw = scaling("sin", 1.01);
  const checker::Reproducer small =
      check_with(flaw, program, test.inputs).faults.at(0).reproducer.value();
  EXPECT_EQ(computing_nodes(small.graph), "sin");
  EXPECT_TRUE(all_close(run_reference(small.graph, small.inputs), {small.expected}, 0));
  EXPECT_FALSE(check_with(flaw, program_of(small.graph), small.inputs).is_right());
  EXPECT_TRUE(check_with({}, program_of(small.graph), small.inputs).is_right());
}

TEST(Check, FindsAKernelThatIsWrongOnlyWhenFused) {
  const Flaw fused = [](const Graph& graph, const Node& node, Value right) {
    return is_named(node, "sin") && is_named(graph[node.operands[0]], "tanh") ? right + 0.1 : right;
  };
  Case test;
  const Value x = test.input({32});
  const Program program = program_of(test.builder.finish({exp(cos(sin(tanh(abs(-x)))))}));
  const Fault fault = check_with(fused, program, test.inputs).faults.at(0);
  EXPECT_EQ(fault.kind, Fault::Device);
  EXPECT_EQ(fault.primitive, "sin");
  EXPECT_THAT(fault.details, ElementsAre(HasSubstr("right alone")));
  EXPECT_EQ(computing_nodes(fault.reproducer.value().graph), "tanh sin");
}

TEST(Check, TellsMagnifiedRoundingFromAWrongNode) {
  Case test;
  const Value x = test.input({32});
  const Program program = program_of(test.builder.finish({sin(exp(x) * 1000)}));
  const Report report = check_with(scaling("exp", 1 + 1e-5), program, test.inputs);
  ASSERT_THAT(report.faults, SizeIs(1));
  EXPECT_EQ(report.faults[0].kind, Fault::Rounding);
  EXPECT_EQ(report.faults[0].primitive, "sin");
}

TEST(Check, TriesBothEndsOfARange) {
  Builder builder;
  const Value x = builder.input({DType::Float32, {Size::symbol("rows", {2, 9}), 3}});
  const Program program = program_of(builder.finish({exp(x)}));
  for (const int64_t rows : {2, 9}) {
    const Flaw at_one_size = [&](const Graph& /*graph*/, const Node& node, Value right) {
      return is_named(node, "exp") && node.type.shape[0] == rows ? right * 2 : right;
    };
    const Report report = check_with(at_one_size, program, {Case().random_tensor({5, 3})});
    EXPECT_FALSE(report.outcomes[0].is_wrong);
    EXPECT_THAT(report.outcomes.back().trial, HasSubstr(".0 = " + std::to_string(rows)));
    EXPECT_EQ(report.faults.at(0).primitive, "exp");
  }
}

/// Gives its state, and then adds the sine of its input to that.
Program accumulator(double start) {
  Builder builder;
  const Value x = builder.input({DType::Float32, {2}});
  const Value total = builder.input({DType::Float32, {2}});
  return program_of(builder.finish({total * 2, total + sin(x)}),
                    {{"total", floats({2}, {start, 1})}});
}

TEST(Check, FindsAFaultThatOnlyALaterCallShows) {
  const Report report = check_with(scaling("sin", 2), accumulator(1), {floats({2}, {1, 2})});
  EXPECT_THAT(report.outcomes.back().remark, HasSubstr("call 1, output0"));
  EXPECT_EQ(report.faults.at(0).primitive, "sin");
  EXPECT_EQ(report.faults.at(0).call, 0);
}

TEST(Check, FindsAStateThatStartsWrong) {
  const Report report = check_with({}, accumulator(3), {floats({2}, {1, 2})}, accumulator(1));
  EXPECT_THAT(report.faults.at(0).details, ElementsAre(HasSubstr("state starts from another")));
}

/// Three layers, of which one may have other weights or another activation.
Program layers(int64_t wrong_weight, int64_t wrong_activation) {
  Case test;
  Value x = test.builder.input({DType::Float32, {2, 4}});
  for (int64_t layer = 0; layer < 3; ++layer) {
    std::vector<double> weight = widen<double>(test.random_tensor({4, 4}));
    if (layer == wrong_weight) weight[5] += 0.1;
    test.builder.set_origins({std::make_shared<Origin>(Origin{.op = "layer", .line = layer})});
    x = matmul(x, test.builder.constant(floats({4, 4}, weight)));
    x = layer == wrong_activation ? sin(x) : tanh(x);
  }
  return program_of(test.builder.finish({x}));
}

TEST(Check, FindsWhereAProgramFirstDepartsFromItsSource) {
  const std::vector<Tensor> inputs = {Case(1).random_tensor({2, 4})};
  const auto fault_of = [&](const Program& program) {
    return check_with({}, program, inputs, layers(-1, -1)).faults.at(0);
  };
  for (int64_t layer = 0; layer < 3; ++layer) {
    const Fault weight = fault_of(layers(layer, 2));
    EXPECT_EQ(weight.kind, Fault::Program);
    EXPECT_EQ(weight.origins.at(0)->line, layer);
    EXPECT_THAT(weight.details, ElementsAre(HasSubstr("Operand 1 of the matmul, a constant")));

    const Fault activation = fault_of(layers(-1, layer));
    EXPECT_EQ(activation.origins.at(0)->line, layer);
    EXPECT_THAT(activation.details, ElementsAre(HasSubstr("has sin, where the source has tanh")));
  }
}

TEST(Check, ReportsAWrongProgramAndAWrongDeviceApart) {
  const Report report = check_with(scaling("matmul", 1.01), layers(-1, 2),
                                   {Case(1).random_tensor({2, 4})}, layers(-1, -1));
  ASSERT_THAT(report.faults, SizeIs(2));
  EXPECT_EQ(report.faults[0].primitive, "tanh");
  EXPECT_EQ(report.faults[1].primitive, "matmul");
}

/// Sorts rows by scores, most of which are closer than rounding, and then takes their sines.
Value sorted_rows(Case& test) {
  const Value x = test.input({64});
  const Value ranks = cast(iota(test.builder, 64), DType::Float32);
  const Value scores = exp(x * select(ranks < 8, scalar(x, 1), scalar(x, 1e-7)));
  return cos(sin(gather(x, 0, {argsort(scores, 0)})));
}

Program detector(Case& test) { return program_of(test.builder.finish({sorted_rows(test)})); }

/// Has an exp that rounds its own way, beside any other flaw.
Flaw rounding_otherwise(const Flaw& other = {}) {
  return [=](const Graph& graph, const Node& node, Value right) {
    if (is_named(node, "exp")) return right + (cos(right.operand(0) * 1e9) * 1e-6);
    return other ? other(graph, node, right) : right;
  };
}

TEST(Check, PassesAnEngineThatResolvesTiesOtherwise) {
  Case test;
  const Program program = detector(test);
  for (const std::optional<Program>& source : {std::optional<Program>(), std::optional(program)}) {
    const Report report = check_with(rounding_otherwise(), program, test.inputs, source);
    EXPECT_TRUE(report.is_right());
    EXPECT_TRUE(report.outcomes[0].has_ties);
    EXPECT_LT(report.outcomes[0].error, 1e-6);
  }
}

TEST(Check, TiesHideNoWrongKernel) {
  const auto swapping_ends = [](const std::string& primitive) -> Flaw {
    return [=](const Graph& /*graph*/, const Node& node, Value right) {
      if (!is_named(node, primitive)) return right;
      return concat({slice(right, 0, 63, 1), slice(right, 0, 1, 62), slice(right, 0, 0, 1)}, 0);
    };
  };
  const Flaw fused = [](const Graph& graph, const Node& node, Value right) {
    return is_named(node, "cos") && is_named(graph[node.operands[0]], "sin") ? right + 0.1 : right;
  };
  const std::map<std::string, Flaw> flaws = {{"sort", swapping_ends("sort")},
                                             {"gather", swapping_ends("gather")},
                                             {"sin", scaling("sin", 1.001)},
                                             {"cos", fused}};
  for (const auto& [primitive, flaw] : flaws) {
    Case test;
    const Program program = detector(test);
    const Report report = check_with(rounding_otherwise(flaw), program, test.inputs, program);
    ASSERT_THAT(report.faults, SizeIs(1)) << primitive;
    EXPECT_EQ(report.faults[0].kind, Fault::Device);
    EXPECT_EQ(report.faults[0].primitive, primitive);
    EXPECT_FALSE(report.defies_expectation);
  }
}

TEST(Check, ResolvesTiesBesideACustomOperatorButNamesNoNode) {
  const auto call = std::make_shared<CustomCall>();
  call->name = "mylib::copy";
  call->arguments = {CustomCall::TensorOperand{0}};
  const OperatorKernel copy = [](std::span<const OperatorArgument> arguments,
                                 std::span<Tensor> results) {
    std::ranges::copy(std::get<TensorView>(arguments[0]).values<float>(),
                      static_cast<float*>(results[0].mutable_data()));
  };
  Case test;
  const Value rows = sorted_rows(test);
  const std::vector<TensorType> types = {rows.node().type};
  const Program program = program_of(
      test.builder.finish(results_of(test.builder.add(prim::Opaque{call, types}, {rows}), types)));
  const SessionOptions session{.device = "cpu", .threads = 1, .operators = {{call->name, copy}}};
  const auto report_with = [&](const Flaw& flaw) {
    return checker::check(
        program, {"given", {{test.inputs}}},
        {.session = session, .open_engines = engines_with(flaw, program, session)});
  };
  EXPECT_TRUE(report_with(rounding_otherwise()).outcomes[0].has_ties);
  const Report wrong = report_with(rounding_otherwise(scaling("sin", 1.001)));
  EXPECT_FALSE(wrong.is_right());
  EXPECT_TRUE(wrong.is_opaque);
}

TEST(Check, NamesAKernelThatFails) {
  const Flaw failing = [](const Graph& /*graph*/, const Node& node, Value right) {
    if (is_named(node, "sin")) check(right < -2, "the kernel gave up");
    return right;
  };
  Case test;
  const Program program = network(test);
  const Report report = check_with(failing, program, test.inputs);
  EXPECT_THAT(report.outcomes.back().remark, HasSubstr("the program fails: the kernel gave up"));
  EXPECT_EQ(report.faults.at(0).primitive, "sin");
}

/// The quantized one has its weights rounded to eighths.
Program coarse_layer(bool is_quantized) {
  Case test;
  const Value x = test.builder.input({DType::Float32, {8, 32}});
  Value weight = test.weight({32, 32});
  if (!is_quantized) return program_of(test.builder.finish({tanh(matmul(x, weight) / 8)}));
  const QuantTensors quant = per_tensor_quant(weight, {0.125, 0});
  weight = dequantize(quantize(weight, quant, {DType::Int8, -128, 127}), quant);
  Method method = program_of(test.builder.finish({tanh(matmul(x, weight) / 8)})).model().methods[0];
  method.interface.quantization = {"int4", 32, 0.1};
  return Program(std::make_shared<Model>(Model{{std::move(method)}}));
}

TEST(Check, WhatQuantizingCostsHidesNoFaultOfTheDevice) {
  const std::vector<Tensor> inputs = {Case(1).random_tensor({8, 32})};
  const Report sound = check_with({}, coarse_layer(true), inputs, coarse_layer(false));
  EXPECT_TRUE(sound.is_right());
  EXPECT_GT(sound.outcomes[0].error, 0.01);

  const Report flawed =
      check_with(scaling("tanh", 1.001), coarse_layer(true), inputs, coarse_layer(false));
  ASSERT_THAT(flawed.faults, SizeIs(1));
  EXPECT_EQ(flawed.faults[0].kind, Fault::Device);
  EXPECT_EQ(flawed.faults[0].primitive, "tanh");
}

TEST(Difference, IsInfiniteForAnIntegerOrAMisplacedNaN) {
  using checker::difference;
  EXPECT_EQ(difference(integers({1}, {1LL << 60}), integers({1}, {(1LL << 60) + 1}), 0.5).wrong, 1);
  EXPECT_EQ(difference(floats({2}, {NAN, 1}), floats({2}, {1, 1}), 0.5).error, kInfinity);
  EXPECT_EQ(difference(floats({2}, {NAN, kInfinity}), floats({2}, {NAN, kInfinity}), 0).wrong, 0);
}

TEST(Difference, IsNotHiddenByAMask) {
  for (const double mask : {-3e38, -1e9, -65504.0, -1e4 + 3})
    EXPECT_EQ(checker::difference(floats({2}, {mask, 1}), floats({2}, {mask, 1.1}), 1e-4).wrong, 1);
  EXPECT_EQ(checker::difference(floats({2}, {-2e4, 1}), floats({2}, {-2e4, 1.1}), 1e-4).wrong, 0);
  const auto error_in_norm = [](const std::vector<double>& actual) {
    const Tensor expected = floats({3}, {-3e38, 3, 4});
    return checker::difference(floats({3}, actual), expected, {0.1, true}).error;
  };
  EXPECT_DOUBLE_EQ(error_in_norm({-3e38, 3, 5}), 0.2);
  EXPECT_DOUBLE_EQ(error_in_norm({0, 3, 4}), 1);
}

}  // namespace
}  // namespace taper::test
