#include "engines/openvino/openvino_engine.h"

#include <map>

#include "base/layout.h"
#include "engines/opaque/executable.h"
#include "engines/openvino/runner.h"
#include "graph/custom_call.h"
#include "openvino/translate/support.h"
#include "openvino/translate/translate.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

using namespace openvino;

class OpenvinoEngine final : public Engine {
 public:
  OpenvinoEngine(int threads, std::optional<Target> target)
      : threads_(threads), target_(std::move(target)) {
    if (target_) require_device(target_->device);
  }

  std::string_view name() const override { return kEngineName; }
  int threads() const override {
    int most = 1;
    for (const auto& [code, runner] : runners_) most = std::max(most, runner.threads());
    return most;
  }

  std::string why_unsupported(const Graph& graph, NodeId id) const override {
    return is_opaque(graph, id) && custom_call_of(graph, id) == nullptr ? ""
                                                                        : "it runs only payloads";
  }

  bool takes_dynamic_shapes() const override { return true; }

  /// Translating before sizes are known gives one model for all of them.
  Graph absorb(Graph graph) override {
    if (!target_) return graph;
    std::vector<Side> sides(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!graph[id].is_constant && openvino::why_unsupported(graph, id).empty())
        sides[id] = side_of_taken(graph, id);
    }
    Builder builder;
    Values values(graph.size(), Value(builder, 0));
    const auto copy = [&](NodeId id) {
      builder.set_origins(graph[id].origins);
      values[id] = add_copy(builder, graph[id].op, permuted(values, graph[id].operands));
    };
    std::ranges::for_each(graph.inputs, copy);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].is_constant) copy(id);
    }
    for (const Stage& stage : divide_into_stages(graph, std::move(sides))) {
      if (stage.is_delegated) {
        add_payload(builder, graph, stage, *target_, values);
      } else {
        std::ranges::for_each(stage.nodes, copy);
      }
    }
    return builder.finish(permuted(values, graph.outputs));
  }

  std::unique_ptr<Executable> prepare(Graph graph, int64_t carried) override {
    return make_opaque_executable(graph, carried, [&](NodeId id) {
      std::vector<Buffer> tensors;
      for (const TensorType& type : argument_types(graph, id))
        tensors.push_back({type.dtype, fixed_dims(type.shape)});
      return [&runner = runner_of(graph[id]), tensors, operands = graph[id].operands.size()](
                 std::span<const void* const> addresses, std::vector<Event>* events) mutable {
        for (size_t k = 0; k < tensors.size(); ++k) tensors[k].data = addresses[k];
        runner.run(std::span(tensors).first(operands), std::span(tensors).subspan(operands),
                   events);
      };
    });
  }

 private:
  Runner& runner_of(const Node& opaque) {
    const prim::OpaqueCode* code = opaque.op.as<prim::Opaque>()->code.get();
    return runners_.try_emplace(code, opaque, threads_).first->second;
  }

  void add_payload(Builder& builder, const Graph& graph, const Stage& stage, const Target& target,
                   Values& values) {
    Translation made = translate(graph, stage, target);
    prim::Opaque op{std::make_shared<Payload>(std::move(made.ir), target, made.outline), {}};
    for (const NodeId id : stage.outputs) op.results.push_back(graph[id].type);
    builder.set_origins({});
    Values operands = permuted(values, made.tensors);
    for (const Size& size : made.sizes) operands.push_back(unsqueeze(integer(builder, size), 0));
    const Value call = builder.add(op, operands);
    for (int64_t k = 0; const NodeId id : stage.outputs) {
      builder.set_origins(graph[id].origins);
      values[id] = builder.add(prim::Result{k++, graph[id].type}, {call});
    }
    runner_of(call.node());
  }

  int threads_;
  std::optional<Target> target_;
  std::map<const prim::OpaqueCode*, Runner> runners_;
};

}  // namespace

std::unique_ptr<Engine> make_openvino_engine(int threads, std::optional<Target> target) {
  return std::make_unique<OpenvinoEngine>(threads, std::move(target));
}

}  // namespace taper
