#include "engines/cpu/concat_slots.h"

namespace taper::cpu {

std::vector<std::optional<ConcatSlot>> find_concat_slots(const Graph& graph) {
  std::vector<std::optional<ConcatSlot>> homes(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (node.op != prim::Concat{1} || node.type.rank() < 3 || node.type.dtype != DType::Float32 ||
        node.is_constant)
      continue;
    ConcatSlot next = homes[id].value_or(ConcatSlot{id, 0});
    homes[id] = next;
    for (const NodeId part : node.operands) {
      if (!homes[part]) homes[part] = next;
      next.first_channel += graph[part].type.shape[1].value();
    }
  }
  return homes;
}

}  // namespace taper::cpu
