#include "tools/checker/excerpt.h"

#include <algorithm>

#include "graph/builder.h"

namespace taper::checker {

bool is_computed(const Node& node) {
  return !node.is_constant && !node.op.is<prim::Input>() && !node.op.is_effect();
}

void run_to_host(CompiledBlock& block, CompiledBlock::Plan& plan, Engine& holder,
                 std::span<const void* const> inputs, std::span<void* const> outputs) {
  block.run(plan, inputs, outputs, nullptr);
  for (const void* output : outputs) holder.fetch(output);
  for (const void* output : outputs) holder.forget(output);
}

Excerpt::Excerpt(const Graph& whole, const std::vector<NodeId>& members,
                 const std::vector<NodeId>& outputs, const Engines& engines, int64_t carried)
    : inputs_(whole.inputs.end() - carried, whole.inputs.end()),
      graph_(extract(whole, members, outputs, inputs_)),
      carried_(carried),
      holder_(*engines[0]),
      compiled_(engines[0]->absorb(graph_), carried, engines),
      plan_(compiled_.plan({}, false).value()) {}

std::vector<Tensor> Excerpt::run(const Trace& trace, const BlockRun& block_run) {
  std::vector<Tensor> inputs = trace.values_of(block_run, inputs_);
  std::vector<Tensor> outputs;
  for (const NodeId id : std::span(graph_.outputs).first(graph_.outputs.size() - carried_))
    outputs.emplace_back(graph_[id].type.dtype, fixed_dims(graph_[id].type.shape));
  for (Tensor& input : std::span(inputs).last(carried_))
    outputs.push_back(input = Tensor::copy_of(input));
  std::vector<const void*> input_data(inputs.size());
  std::vector<void*> output_data(outputs.size());
  std::ranges::transform(inputs, input_data.begin(), &Tensor::data);
  std::ranges::transform(outputs, output_data.begin(), &Tensor::mutable_data);
  run_to_host(compiled_, plan_, holder_, input_data, output_data);
  return outputs;
}

Excerpt& LoneNodes::excerpt_of(const Trace& trace, StepId step) {
  const std::shared_ptr<const Graph>& graph = trace.block_run_of(step).graph;
  const std::vector<NodeId> alone = {trace.steps[step].id};
  return prepared_.try_emplace({graph, alone[0]}, *graph, alone, alone, engines_).first->second;
}

}  // namespace taper::checker
