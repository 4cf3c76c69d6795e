#include "plan/partition.h"

#include <algorithm>
#include "graph/builder.h"

namespace taper {

std::vector<Partition> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of,
                                 int64_t carried, std::optional<size_t> early_target,
                                 bool ends_empty) {
  std::vector<Partition> parts(1);
  std::vector<std::vector<NodeId>> members(1);
  constexpr size_t kNowhere = SIZE_MAX;
  std::vector<size_t> part_of(graph.size(), kNowhere);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_constant || graph[id].op.is<prim::Input>()) continue;
    const size_t target = target_of(id);
    if (!members.back().empty() && target != parts.back().target) {
      parts.emplace_back();
      members.emplace_back();
    }
    parts.back().target = target;
    members.back().push_back(id);
    part_of[id] = parts.size() - 1;
  }

  if (ends_empty) {
    parts.emplace_back();
    members.emplace_back();
  }

  std::vector<size_t> last_reader(graph.size());
  for (size_t k = 0; k < members.size(); ++k) {
    for (const NodeId id : members[k]) {
      for (const NodeId operand : graph[id].operands) last_reader[operand] = k;
    }
  }
  const int64_t first_carried = std::ssize(graph.outputs) - carried;
  for (int64_t k = 0; k < carried; ++k) {
    const NodeId before = graph.inputs.end()[k - carried];
    const NodeId after = graph.outputs[first_carried + k];
    const size_t own = part_of[after];
    const bool is_early =
        own != kNowhere && parts[own].target == early_target &&
        std::max(last_reader[before], last_reader[after]) <= own &&
        std::ranges::count(graph.outputs, before) + std::ranges::count(graph.outputs, after) == 1;
    Partition& part = is_early ? parts[own] : parts.back();
    part.carried.push_back(first_carried + k);
    part.inputs.push_back(before);
  }

  // Backwards, so that each part knows what the later ones need from it.
  parts.back().outputs.assign(graph.outputs.begin(), graph.outputs.begin() + first_carried);
  std::vector<bool> exported(graph.size());
  for (size_t k = parts.size(); k-- > 0;) {
    for (const int64_t index : parts[k].carried) parts[k].outputs.push_back(graph.outputs[index]);
    parts[k].graph = extract(graph, members[k], parts[k].outputs, parts[k].inputs);
    for (const NodeId id : members[k]) {
      if (const auto* opaque = graph[id].op.as<prim::Opaque>()) {
        parts[k].node_count += std::max<int64_t>(opaque->code->node_count(), 1);
      } else if (!is_opaque(graph, id)) {
        ++parts[k].node_count;
      }
    }
    for (const NodeId id : parts[k].inputs) {
      if (part_of[id] != kNowhere && !exported[id]) parts[part_of[id]].outputs.push_back(id);
      exported[id] = true;
    }
  }
  return parts;
}

}  // namespace taper
