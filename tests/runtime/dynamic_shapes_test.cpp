// A graph is compiled once with dynamic shapes, and must then act as if compiled for each.
#include <map>

#include "engines/graphs/graphs.h"
#include "graph/control.h"
#include "graph/guessed_symbols.h"
#include "runtime/session.h"

namespace taper::test {
namespace {

/// The graph with symbols for some sizes of its inputs. Equal sizes mostly get the same one.
/// Nothing if a type rule needs one of them fixed.
std::optional<Graph> with_dynamic_inputs(Case& c, const Graph& fixed, Bindings& examples) {
  Builder builder;
  Values inputs;
  std::map<int64_t, Size> chosen;
  for (const NodeId id : fixed.inputs) {
    TensorType type = fixed[id].type;
    for (Size& size : type.shape) {
      const int64_t example = size.value();
      if (!chosen.contains(example) || c.chance(0.1)) {
        const std::string name = "s" + std::to_string(examples.size());
        chosen[example] = c.chance(0.4) ? Size::symbol(name, {0, 1 << 20}) : size;
        if (!chosen[example].is_fixed()) examples[name] = example;
      }
      size = chosen[example];
    }
    inputs.push_back(builder.input(type));
  }
  try {
    return builder.finish(inline_graph(builder, fixed, inputs));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Nothing if it fails.
std::optional<std::vector<Tensor>> results_of(const std::function<std::vector<Tensor>()>& call) {
  try {
    return call();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Returns how many calls at other sizes than the example's had results to compare.
int compare_with_specialized(int seed, Values (*build)(Case&)) {
  Case c(seed);
  const Graph fixed = c.builder.finish(build(c));
  Bindings examples;
  const std::optional<Graph> graph = with_dynamic_inputs(c, fixed, examples);
  if (!graph || examples.empty()) return 0;
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(*graph));
  const SessionOptions options{.threads = c.one_of({1, 3, 16})};
  Session session(program_of(*graph), options);

  int compared = 0;
  for (int call = 0; call < 8; ++call) {
    Bindings sizes = examples;
    std::vector<Tensor> inputs = c.inputs;
    if (call % 7 != 0) {
      for (auto& [name, size] : sizes) {
        if (c.chance(0.4)) size = c.one_of<int64_t>({0, 1, 2, 3, size.value() + c.between(1, 9)});
      }
      for (size_t k = 0; k < inputs.size(); ++k) {
        Dims shape;
        for (const Size& size : graph->input_type(k).shape)
          shape.push_back(size.substitute(sizes).value());
        if (shape != inputs[k].shape()) inputs[k] = c.random_tensor(shape, inputs[k].dtype());
      }
    }
    const auto expected = results_of([&] {
      Session specialized(program_of(specialize(*graph, sizes)), options);
      return run(specialized, inputs);
    });
    const auto actual = results_of([&] { return run(session, inputs); });
    // Optimizing may drop a node that would have failed, such as a reshape that another undoes.
    if (!expected) continue;
    EXPECT_TRUE(actual) << error_of([&] { run(session, inputs); });
    if (actual) {
      EXPECT_TRUE(all_close(*actual, *expected, 2 * kSumTolerance));
    }
    compared += sizes != examples ? 1 : 0;
  }
  return compared;
}

TEST(DynamicShapes, GiveWhatEachShapeWouldByItself) {
  int compared = 0;
  for (const auto build : {random_matmul,
                           random_batched_matmul,
                           random_convolution,
                           random_pointwise_convolution,
                           random_depthwise_convolution,
                           random_small_groups,
                           random_inverted_block,
                           random_concatenations,
                           random_transposed_convolution,
                           random_attention,
                           random_weight_only_matmul,
                           random_int8_matmul,
                           random_int8_convolution,
                           random_int8_pool_and_sum,
                           random_pool,
                           random_resize,
                           random_softmax,
                           random_norm,
                           random_reduction,
                           random_arg_reduce_and_cumsum,
                           random_movement,
                           random_indexing,
                           random_elementwise_chain}) {
    for (int seed = 0; seed < 12 * test_effort() && !HasFailure(); ++seed)
      compared += compare_with_specialized(seed, build);
  }
  EXPECT_GT(compared, 100);
}

/// The CPU engine, which counts what it is asked to do.
class CountingEngine : public Engine {
 public:
  struct Counts {
    int specialized = 0;
    int compiled = 0;
    int planned = 0;
  };

  CountingEngine(std::unique_ptr<Engine> cpu, Counts& counts)
      : cpu_(std::move(cpu)), counts_(counts) {}

  std::string_view name() const override { return cpu_->name(); }
  int threads() const override { return cpu_->threads(); }
  bool takes_dynamic_shapes() const override { return true; }
  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return cpu_->why_unsupported(graph, id);
  }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    ++counts_.specialized;
    return cpu_->prepare(std::move(graph), carried);
  }
  ShapePlanner prepare_dynamic(const Graph& graph, int64_t carried) override {
    ++counts_.compiled;
    return [this, planner = cpu_->prepare_dynamic(graph, carried)](const Bindings& sizes,
                                                                   bool profiled) {
      ++counts_.planned;
      return planner(sizes, profiled);
    };
  }

 private:
  std::unique_ptr<Engine> cpu_;
  Counts& counts_;
};

Session counted_session(const Graph& graph, CountingEngine::Counts& counts) {
  const Program program = program_of(graph);
  const SessionOptions options{.device = "cpu", .threads = 1};
  return Session(std::make_unique<Session::Impl>(
      program, options, [&counts, open = engine_factory(program, options)] {
        Engines engines = open();
        engines[0] = std::make_unique<CountingEngine>(std::move(engines[0]), counts);
        return engines;
      }));
}

TEST(DynamicShapes, AreCompiledOnceAndPlannedOnceForEachShape) {
  Case c;
  const Value image = c.builder.input({DType::Float32, {1, 8, 6, Size::symbol("w", {1, 300})}});
  const prim::Window window{.size = 3, .pad_before = 1, .pad_after = 1};
  const Graph graph = c.builder.finish({convolution_layer(c, image, {{window, window}, 1}, 16)});
  CountingEngine::Counts counts;
  Session session = counted_session(graph, counts);
  for (int round = 0; round < 2; ++round) {
    for (int64_t width = 2; width < 102; ++width) run(session, {c.random_tensor({1, 8, 6, width})});
  }
  EXPECT_EQ(counts.compiled, 1);
  EXPECT_EQ(counts.planned, 100);
  EXPECT_EQ(counts.specialized, 0);

  run(session, {c.random_tensor({1, 8, 6, 1})});
  EXPECT_EQ(counts.specialized, 1) << "a size of 1 is compiled apart";
}

TEST(DynamicShapes, ThatDataDecidesAreCompiledOnceEvenWhereEmpty) {
  Case c;
  const Value rows = c.input({9, 4});
  const Size count = to_size(c.builder.input({DType::Int64, {}}), {0, 9});
  const Graph graph = c.builder.finish({matmul(slice(rows, 0, 0, count), c.weight({4, 3}))});
  CountingEngine::Counts counts;
  Session session = counted_session(graph, counts);
  Session reference(program_of(graph), {.device = "reference"});
  for (const int64_t kept : {3, 0, 1, 9, 2}) {
    const std::vector<Tensor> inputs = {c.inputs[0], integers({}, {kept})};
    EXPECT_TRUE(all_close(run(session, inputs), run(reference, inputs), 1e-6));
  }
  EXPECT_EQ(counts.compiled, 1);
  EXPECT_EQ(counts.specialized, 0);
}

TEST(DynamicShapes, ComputeWhatDependsOnThemAloneOnlyWhenTheyChange) {
  Case c;
  const Size n = Size::symbol("n", {2, 50});
  const Value x = c.builder.input({DType::Float32, {n}});
  const Program program =
      program_of(c.builder.finish({x + sin(cast(iota(c.builder, n), DType::Float32))}));
  Session session(program);
  Session reference(program, {.device = "reference"});
  const auto kernels_at = [&](int64_t length) {
    const std::vector<Tensor> inputs = {c.random_tensor({length})};
    const size_t kernels = session.profile(std::vector<TensorView>{inputs[0]}).size();
    EXPECT_TRUE(all_close(run(session, inputs), run(reference, inputs), 1e-6));
    return kernels;
  };
  EXPECT_EQ(kernels_at(5), 3);
  EXPECT_EQ(kernels_at(5), 1);
  EXPECT_EQ(kernels_at(40), 3);
  EXPECT_EQ(kernels_at(5), 3);
}

TEST(DynamicShapes, ThatAFileOnlyGuessesAreTakenAsEqualOrFixedWhereTheyLookIt) {
  Case c;
  const auto input = [&](int64_t index) {
    return c.builder.input({DType::Float32,
                            {Size::symbol(guessed_symbol(index, 0), {0, 9}),
                             Size::symbol(guessed_symbol(index, 1), {0, 4})}});
  };
  const Value x = input(0);
  const Program program = program_of(c.builder.finish({matmul(x, c.weight({4, 4})) + input(1)}));
  Session session(program);
  Session reference(program, {.device = "reference"});
  const auto kernels_at = [&](int64_t rows, int64_t other_rows) {
    const std::vector<Tensor> inputs = {c.random_tensor({rows, 4}),
                                        c.random_tensor({other_rows, 4})};
    EXPECT_TRUE(all_close(run(session, inputs), run(reference, inputs), 1e-6));
    return session.profile(std::vector<TensorView>(inputs.begin(), inputs.end())).size();
  };
  EXPECT_EQ(kernels_at(5, 5), 1) << "the sum is the matmul's epilogue";
  EXPECT_EQ(kernels_at(7, 7), 1);
  EXPECT_EQ(kernels_at(1, 5), 2);
  EXPECT_THAT(error_of([&] { run(session, {c.random_tensor({5, 4}), c.random_tensor({6, 4})}); }),
              HasSubstr("do not broadcast"));
}

TEST(DynamicShapes, FromDataLeaveTheUpdateOfACacheInPlace) {
  Case c;
  const Value row = c.input(floats({1, 2}, {1, 2}));
  const Value position = c.builder.input({DType::Int64, {1}});
  const Value cache = c.builder.input({DType::Float32, {64, 2}});
  const Value updated = c.builder.add(prim::Scatter{0, false, false}, {cache, row, position});
  const Size filled = to_size(squeeze(position, {0}) + 1, {1, 64});
  const Value total = reduce(prim::Reduce::Sum, slice(updated, 0, 0, filled), {0});
  Session session(program_of(c.builder.finish({total, updated}),
                             {{"cache", floats({64, 2}, std::vector<double>(128))}}));
  for (int64_t at = 0; at < 3; ++at) {
    const std::vector<Tensor> inputs = {c.inputs[0], integers({1}, {at})};
    EXPECT_THAT(run(session, inputs)[0].values<float>(), ElementsAre(at + 1, 2 * (at + 1)));
    for (const auto& time : session.profile(std::vector<TensorView>(inputs.begin(), inputs.end())))
      EXPECT_NE(time.kernel, "copy [64, 2]");
  }
}

TEST(DynamicShapes, AreRefusedWhereAnOperatorCannotTakeThem) {
  const auto error_at = [](int64_t length, const std::function<Value(Case&, Value)>& build) {
    Case c;
    const Value x = c.builder.input({DType::Float32, {1, 2, Size::symbol("n", {0, 99})}});
    Session session(program_of(c.builder.finish({build(c, -x)})));
    EXPECT_EQ(error_of([&] { run(session, {c.random_tensor({1, 2, 8})}); }), "no error");
    return error_of([&] { run(session, {c.random_tensor({1, 2, length})}); });
  };
  const auto add = [](Value x, const Primitive& op) { return x.builder().add(op, {x}); };
  EXPECT_THAT(
      error_at(7,
               [&](Case&, Value x) { return add(x, prim::Reshape{{4, floor_div(x.size(2), 2)}}); }),
      HasSubstr("it does not fit"));
  EXPECT_THAT(error_at(7, [&](Case&, Value x) { return add(x, prim::Slice{2, 5, 3, 1}); }),
              HasSubstr("the slice is out of range"));
  EXPECT_THAT(error_at(7, [&](Case& c, Value x) { return x + c.weight({1, 2, 8}); }),
              HasSubstr("the shapes do not broadcast"));
  EXPECT_THAT(error_at(7, [&](Case& c, Value x) { return matmul(x, c.weight({8, 2})); }),
              HasSubstr("the inner sizes differ"));
  EXPECT_THAT(
      error_at(4, [&](Case& c, Value x) { return convolution_layer(c, x, {{{.size = 5}}, 1}, 4); }),
      HasSubstr("the window is larger than the image"));
  EXPECT_THAT(
      error_at(3, [&](Case&, Value x) { return add(x, prim::Sort{prim::Sort::Top, 2, true, 4}); }),
      HasSubstr("too few elements"));
  EXPECT_THAT(error_at(0, [&](Case&, Value x) { return reduce(prim::Reduce::Max, x, {2}); }),
              HasSubstr("an empty axis has no extreme"));
}

}  // namespace
}  // namespace taper::test
