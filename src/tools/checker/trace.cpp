#include "tools/checker/trace.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "graph/custom_call.h"
#include "graph/evaluate.h"
#include "graph/work.h"
#include "runtime/session.h"

namespace taper::checker {
namespace {

/// What a step adds to `Trace::work`, even if its value is at hand.
constexpr double kWorkPerStep = 200;

using RunBlock = std::function<void(const std::shared_ptr<const Graph>& graph, int64_t carried,
                                    std::span<const void* const>, std::span<void* const>)>;

class RecordedGraph : public Executable {
 public:
  RecordedGraph(Graph graph, int64_t carried, const RunBlock& run)
      : graph_(std::make_shared<Graph>(std::move(graph))), carried_(carried), run_(run) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* /*events*/) override {
    run_(graph_, carried_, inputs, outputs);
  }

 private:
  std::shared_ptr<const Graph> graph_;
  int64_t carried_;
  const RunBlock& run_;
};

class RecordingEngine : public Engine {
 public:
  explicit RecordingEngine(RunBlock run) : run_(std::move(run)) {}

  std::string_view name() const override { return "reference"; }
  int threads() const override { return 1; }
  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return is_opaque(graph, id) ? "it is opaque" : "";
  }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return std::make_unique<RecordedGraph>(std::move(graph), carried, run_);
  }

 private:
  RunBlock run_;
};

Session recording_session(const Program& program, SessionOptions options, const RunBlock& run) {
  options.device = "reference";
  options.precision = Precision::Float32;
  const auto open_engines = [run, open = engine_factory(program, options)] {
    Engines engines = open();
    engines[0] = std::make_unique<RecordingEngine>(run);
    return engines;
  };
  return Session(std::make_unique<Session::Impl>(program, options, open_engines));
}

}  // namespace

class Tracer::Recorder {
 public:
  void run(const std::shared_ptr<const Graph>& shared, int64_t carried,
           std::span<const void* const> inputs, std::span<void* const> outputs) {
    const Graph& graph = *shared;
    BlockRun& block_run = trace.block_runs.emplace_back(
        BlockRun{shared, carried, std::vector(graph.size(), kNoStep), trace.results.size()});
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (const auto* input = node.op.as<prim::Input>()) {
        const TensorView value(node.type.dtype, inputs[input->index], fixed_dims(node.type.shape));
        const auto maker = handed_on.find(key_of({value, nullptr}));
        trace.work += static_cast<double>(value.element_count()) / 8;
        block_run.steps[id] = maker != handed_on.end() ? maker->second : add_input(id, value);
      } else if (!node.is_constant || std::ranges::count(graph.outputs, id) > 0) {
        block_run.steps[id] = add_computed(id);
      }
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      const StepId step = block_run.steps[graph.outputs[k]];
      const Tensor& value = trace.steps[step].value;
      if (value.byte_count() > 0) std::memcpy(outputs[k], value.data(), value.byte_count());
      handed_on[key_of(value)] = step;
    }
  }

  /// The last block run of a call gives its outputs first.
  void note_outputs(size_t count) {
    const BlockRun& last = trace.block_runs.back();
    std::vector<StepId>& outputs = trace.outputs.emplace_back();
    for (const NodeId id : std::span(last.graph->outputs).first(count))
      outputs.push_back(last.steps[id]);
  }

  using Key = std::pair<uint64_t, Dims>;

  Tamper tamper = {};
  const Trace* earlier = nullptr;
  Trace trace = {};
  std::optional<Node> failed_node = {};
  /// The runtime copies values between blocks as it likes, so they are recognized by content.
  std::map<Key, StepId> handed_on = {};

 private:
  static Key key_of(const Tensor& value) { return {content_hash(value), value.shape()}; }

  StepId add_input(NodeId id, const TensorView& value) {
    const StepId step = begin_step(id);
    const StepId before = earlier != nullptr ? trace.counterpart(step, *earlier) : kNoStep;
    const bool is_known =
        before != kNoStep && key_of(earlier->steps[before].value) == key_of({value, nullptr});
    return end_step(step, is_known ? earlier->steps[before].value : Tensor::copy_of(value));
  }

  StepId add_computed(NodeId id) {
    const StepId step = begin_step(id);
    const StepId before =
        earlier != nullptr ? trace.unchanged_counterpart(step, *earlier) : kNoStep;
    if (before != kNoStep) return end_step(step, earlier->steps[before].value);
    const Node& node = trace.node_of(step);
    trace.work += multiply_adds(*trace.block_run_of(step).graph, node) +
                  static_cast<double>(element_count(node.type.shape).value());
    try {
      return end_step(step, trace.recompute(step));
    } catch (const Error& error) {
      failed_node = node;
      throw located(error, node.origins);
    }
  }

  StepId begin_step(NodeId id) {
    trace.work += kWorkPerStep;
    trace.steps.push_back({trace.block_runs.size() - 1, id, {}});
    return std::ssize(trace.steps) - 1;
  }

  StepId end_step(StepId step, Tensor value) {
    trace.steps[step].value = std::move(value);
    if (std::optional<Tensor> other = tamper ? tamper(trace, step) : std::nullopt)
      trace.steps[step].value = std::move(*other);
    return step;
  }
};

Tracer::Tracer(const Program& program, SessionOptions options)
    : recorder_(std::make_unique<Recorder>()),
      has_custom_calls_(
          has_custom_calls(program.model().methods[find_method(program, options.method)].graph)),
      session_(recording_session(program, std::move(options),
                                 std::bind_front(&Recorder::run, recorder_.get()))) {}

Tracer::~Tracer() = default;

Trace Tracer::run(std::span<const Call> calls, const Tamper& tamper, const Trace* earlier) {
  *recorder_ = {tamper, earlier};
  session_.reset();
  for (const Call& call : calls) {
    Outputs outputs = session_.run(call.views());
    if (!has_custom_calls_) recorder_->note_outputs(outputs.size());
    recorder_->trace.results.push_back(std::move(outputs));
  }
  return std::exchange(*recorder_, {}).trace;
}

const std::optional<Node>& Tracer::failed_node() const { return recorder_->failed_node; }

std::vector<StepId> Trace::operands_of(StepId step) const {
  std::vector<StepId> operands;
  for (const NodeId id : node_of(step).operands) {
    if (block_run_of(step).steps[id] != kNoStep) operands.push_back(block_run_of(step).steps[id]);
  }
  return operands;
}

Tensor Trace::value_of(const BlockRun& block_run, NodeId id) const {
  return block_run.steps[id] == kNoStep ? evaluate_constant(*block_run.graph, id)
                                        : steps[block_run.steps[id]].value;
}

std::vector<Tensor> Trace::values_of(const BlockRun& block_run,
                                     const std::vector<NodeId>& ids) const {
  std::vector<Tensor> values;
  values.reserve(ids.size());
  for (const NodeId id : ids) values.push_back(value_of(block_run, id));
  return values;
}

std::vector<Tensor> Trace::operand_values(StepId step) const {
  return values_of(block_run_of(step), node_of(step).operands);
}

Tensor Trace::recompute(StepId step) const {
  return contiguous(evaluate(node_of(step), operand_values(step)));
}

StepId Trace::counterpart(StepId step, const Trace& other) const {
  const size_t run = steps[step].block_run;
  return run < other.block_runs.size() && other.block_runs[run].graph == block_runs[run].graph
             ? other.block_runs[run].steps[steps[step].id]
             : kNoStep;
}

StepId Trace::unchanged_counterpart(StepId step, const Trace& other) const {
  const StepId found = counterpart(step, other);
  const auto is_same = [&](StepId ours, StepId theirs) {
    return steps[ours].value.data() == other.steps[theirs].value.data();
  };
  return found != kNoStep &&
                 std::ranges::equal(operands_of(step), other.operands_of(found), is_same)
             ? found
             : kNoStep;
}

bool agree(std::span<const Outputs> actual, std::span<const Outputs> expected,
           Tolerance tolerance) {
  return std::ranges::equal(actual, expected, [&](const Outputs& got, const Outputs& wanted) {
    return std::ranges::equal(got, wanted, [&](const Tensor& a, const Tensor& b) {
      return difference(a, b, tolerance).wrong == 0;
    });
  });
}

uint64_t content_hash(const Tensor& tensor) {
  return XXH3_64bits_withSeed(tensor.data(), tensor.byte_count(),
                              static_cast<uint64_t>(tensor.dtype()));
}

}  // namespace taper::checker
