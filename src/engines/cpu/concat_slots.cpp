#include "engines/cpu/concat_slots.h"

#include <algorithm>

namespace taper::cpu {

ConcatSlots find_concat_slots(const Graph& graph) {
  ConcatSlots slots(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (node.op != prim::Concat{1} || node.type.rank() < 3 || node.type.dtype != DType::Float32 ||
        node.is_constant)
      continue;
    const auto has_fixed_channels = [&](NodeId part) {
      return graph[part].type.shape[1].is_fixed();
    };
    if (!std::ranges::all_of(node.operands, has_fixed_channels)) continue;
    ConcatSlot next = slots[id].value_or(ConcatSlot{id, 0});
    slots[id] = next;
    for (const NodeId part : node.operands) {
      if (!slots[part]) slots[part] = next;
      next.first_channel += graph[part].type.shape[1].value();
    }
  }
  return slots;
}

}  // namespace taper::cpu
