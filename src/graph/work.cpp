#include "graph/work.h"

#include <algorithm>
#include <set>

namespace taper {
namespace {

/// A view that repeats elements holds no more than what it is a view of, and a quantized value no
/// more than its integers.
int64_t distinct_bytes(const Graph& graph, NodeId id) {
  int64_t bytes = byte_count(graph[id].type);
  while (graph[id].op.is_view() || graph[id].op.is<prim::Dequantize, prim::Unpack>()) {
    id = graph[id].operands[0];
    if (is_fixed(graph[id].type.shape)) bytes = std::min(bytes, byte_count(graph[id].type));
  }
  return bytes;
}

int64_t traffic(const Graph& graph, std::span<const NodeId> group) {
  const Node& head = graph[group.front()];
  std::set<NodeId> read;
  for (const NodeId id : group) read.insert(graph[id].operands.begin(), graph[id].operands.end());
  for (const NodeId id : group) read.erase(id);
  int64_t bytes = byte_count(graph[group.back()].type);
  // These touch only a part of their first operand, such as a row of a table or of a cache.
  if (head.op.is<prim::Gather, prim::Update, prim::Scatter>()) {
    read.erase(head.operands[0]);
    bytes = head.op.is<prim::Gather>() ? bytes + byte_count(head.type)
                                       : byte_count(graph[head.operands[1]].type);
  } else if (head.op.is<prim::EmbeddingBag>()) {
    read.erase(head.operands[0]);
    bytes +=
        byte_count({head.type.dtype, {graph[head.operands[1]].type.shape[0], head.type.shape[1]}});
  }
  for (const NodeId id : read) bytes += distinct_bytes(graph, id);
  return bytes;
}

}  // namespace

double multiply_adds(const Graph& graph, const Node& node) {
  const auto count = [](const TensorType& type) {
    return static_cast<double>(element_count(type.shape).value());
  };
  const auto operand = [&](size_t k) -> const TensorType& { return graph[node.operands[k]].type; };
  const auto size = [&](size_t k, size_t axis) {
    return static_cast<double>(operand(k).shape[axis].value());
  };
  if (count(node.type) == 0) return 0;
  if (node.op.is<prim::MatMul>()) return count(node.type) * size(0, operand(0).rank() - 1);
  if (node.op.is<prim::Convolution>()) return count(node.type) * count(operand(1)) / size(1, 0);
  if (node.op.is<prim::TransposedConvolution>())
    return count(operand(0)) * count(operand(1)) / std::max(size(1, 0), 1.0);
  if (node.op.is<prim::Attention>()) return (count(operand(0)) + count(node.type)) * size(1, 2);
  return 0;
}

Work work_of(const Graph& graph, std::span<const NodeId> group) {
  // Casts that feed an attention come first in its group, but must not name it.
  const Node& heaviest = graph[std::ranges::max(
      group, {}, [&](NodeId id) { return multiply_adds(graph, graph[id]); })];
  Work work{.origins = heaviest.origins,
            .result = graph[group.back()].type,
            .bytes = traffic(graph, group)};
  for (const NodeId id : heaviest.operands) work.operands.push_back(graph[id].type);
  for (const NodeId id : group) {
    merge_origins(work.origins, graph[id].origins);
    work.flops += 2 * multiply_adds(graph, graph[id]);
  }
  return work;
}

Work work_of_copy(const Node& node) {
  return {.origins = node.origins, .result = node.type, .bytes = 2 * byte_count(node.type)};
}

}  // namespace taper
