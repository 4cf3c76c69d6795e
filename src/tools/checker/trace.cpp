#include "tools/checker/trace.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "graph/evaluate.h"
#include "runtime/session.h"

namespace taper::checker {
namespace {

class Recorder {
 public:
  Recorder(Trace& trace, const Tamper& tamper) : trace_(trace), tamper_(tamper) {}

  void run(const std::shared_ptr<const Graph>& shared, int64_t carried,
           std::span<const void* const> inputs, std::span<void* const> outputs) {
    const Graph& graph = *shared;
    BlockRun& block_run = trace_.block_runs.emplace_back(
        BlockRun{shared, carried, std::vector(graph.size(), kNoStep), trace_.outputs.size()});
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (const auto* input = node.op.as<prim::Input>()) {
        const Tensor value =
            Tensor::copy_of({node.type.dtype, inputs[input->index], fixed_dims(node.type.shape)});
        const StepId maker = maker_of(value);
        block_run.steps[id] = maker != kNoStep ? maker : add_step(id, value);
      } else if (!node.is_constant || std::ranges::count(graph.outputs, id) > 0) {
        try {
          block_run.steps[id] =
              add_step(id, contiguous(evaluate(node, trace_.values_of(block_run, node.operands))));
        } catch (const Error& error) {
          throw located(error, node.origins);
        }
      }
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      const StepId step = block_run.steps[graph.outputs[k]];
      const Tensor& value = trace_.steps[step].value;
      if (value.byte_count() > 0) std::memcpy(outputs[k], value.data(), value.byte_count());
      handed_on_[key_of(value)] = step;
    }
  }

  /// The last block run of a call gives its outputs first.
  void end_call(size_t output_count) {
    const BlockRun& last = trace_.block_runs.back();
    std::vector<StepId>& outputs = trace_.outputs.emplace_back();
    for (const NodeId id : std::span(last.graph->outputs).first(output_count))
      outputs.push_back(last.steps[id]);
  }

 private:
  using Key = std::pair<uint64_t, Dims>;

  static Key key_of(const Tensor& value) { return {content_hash(value), value.shape()}; }

  /// The runtime copies values between blocks as it likes, so they are recognized by content.
  StepId maker_of(const Tensor& value) const {
    const auto found = handed_on_.find(key_of(value));
    return found == handed_on_.end() ? kNoStep : found->second;
  }

  StepId add_step(NodeId id, Tensor value) {
    if (tamper_) tamper_(trace_.outputs.size(), value);
    trace_.steps.push_back({trace_.block_runs.size() - 1, id, std::move(value)});
    return std::ssize(trace_.steps) - 1;
  }

  Trace& trace_;
  const Tamper& tamper_;
  std::map<Key, StepId> handed_on_;
};

class RecordedGraph : public Executable {
 public:
  RecordedGraph(Graph graph, int64_t carried, Recorder& recorder)
      : graph_(std::make_shared<Graph>(std::move(graph))), carried_(carried), recorder_(recorder) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* /*events*/) override {
    recorder_.run(graph_, carried_, inputs, outputs);
  }

 private:
  std::shared_ptr<const Graph> graph_;
  int64_t carried_;
  Recorder& recorder_;
};

class RecordingEngine : public Engine {
 public:
  explicit RecordingEngine(Recorder& recorder) : recorder_(recorder) {}

  std::string_view name() const override { return "reference"; }
  int threads() const override { return 1; }
  std::string why_unsupported(const Graph& /*graph*/, NodeId /*id*/) const override { return ""; }
  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return std::make_unique<RecordedGraph>(std::move(graph), carried, recorder_);
  }

 private:
  Recorder& recorder_;
};

}  // namespace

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

Trace trace(const Program& program, size_t method, std::span<const Call> calls,
            const Tamper& tamper) {
  Trace result;
  Recorder recorder(result, tamper);
  const auto open_engines = [&] {
    Engines engines;
    engines.push_back(std::make_unique<RecordingEngine>(recorder));
    return engines;
  };
  // The calls are known to end.
  const SessionOptions options{.method = program.methods()[method].name, .loop_limit = INT64_MAX};
  Session session(std::make_unique<Session::Impl>(program, options, open_engines));
  for (const Call& call : calls) {
    std::vector<Tensor> outputs;
    session.run(std::vector<TensorView>(call.inputs.begin(), call.inputs.end()), outputs);
    recorder.end_call(outputs.size());
  }
  return result;
}

uint64_t content_hash(const Tensor& tensor) {
  return XXH3_64bits_withSeed(tensor.data(), tensor.byte_count(),
                              static_cast<uint64_t>(tensor.dtype()));
}

}  // namespace taper::checker
