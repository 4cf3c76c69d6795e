#include "graph/evaluate.h"

#include <unordered_map>

#include "base/check.h"
#include "base/memory.h"
#include "graph/reference/kernels.h"

namespace taper {

Tensor evaluate(const Node& node, std::span<const Tensor> operands) {
  const reference::Call call{node.op, operands, node.type.dtype, fixed_dims(node.type.shape)};
  if (product(call.shape) == 0) return {call.dtype, call.shape};
  if (node.op.is_view()) return reference::view(call);
  if (node.op.is_elementwise()) return reference::elementwise(call);
  return node.op.visit([&](const auto& op) -> Tensor {
    if constexpr (requires { reference::compute(op, call); }) {
      return reference::compute(op, call);
    } else {
      invalid("{} has no value here", node.op.name());
    }
  });
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const NodeId> targets,
                             std::span<const Tensor> inputs,
                             const std::function<void(NodeId)>& on_done) {
  const std::vector<NodeId> needed = ancestors(graph, targets);
  std::unordered_map<NodeId, int64_t> uses;
  for (const NodeId id : targets) ++uses[id];
  for (const NodeId id : needed) {
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }

  std::unordered_map<NodeId, Tensor> values;
  const auto take = [&](std::span<const NodeId> ids) {
    std::vector<Tensor> tensors;
    for (const NodeId id : ids) {
      tensors.push_back(values.at(id));
      if (--uses[id] == 0) values.erase(id);
    }
    return tensors;
  };
  for (const NodeId id : needed) {
    const Node& node = graph[id];
    try {
      poll_cancellation();
      const auto* input = node.op.as<prim::Input>();
      const bool given = input != nullptr && input->index < std::ssize(inputs);
      values[id] = given ? inputs[input->index] : evaluate(node, take(node.operands));
    } catch (const Error& error) {
      throw located(error, node.origins);
    }
    if (on_done) on_done(id);
  }
  return take(targets);
}

std::optional<Layout> view_layout(const Primitive& view, const Layout& operand) {
  if (const auto* permute = view.as<prim::Permute>()) return operand.permute(permute->order);
  if (const auto* expand = view.as<prim::Expand>())
    return operand.expand(fixed_shape(expand->shape));
  if (const auto* reshape = view.as<prim::Reshape>())
    return operand.reshape(fixed_shape(reshape->shape));
  const prim::Slice& slice = *view.as<prim::Slice>();
  return operand.slice(slice.axis, slice.start.value(), slice.length.value(), slice.step);
}

Tensor evaluate_constant(const Graph& graph, NodeId id) {
  if (const auto* constant = graph[id].op.as<prim::Constant>()) return constant->tensor;
  return evaluate(graph, {&id, 1})[0];
}

void release_sources(const Graph& graph, NodeId id) {
  for (const NodeId source : ancestors(graph, {&id, 1})) {
    if (const auto* constant = graph[source].op.as<prim::Constant>())
      release_pages(constant->tensor);
  }
}

}  // namespace taper
