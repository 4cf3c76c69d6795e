#include "plan/partition.h"

#include <algorithm>
#include "graph/builder.h"

namespace taper {

std::vector<Segment> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of,
                               int64_t carried, std::optional<size_t> early_target) {
  std::vector<Segment> segments(1);
  std::vector<std::vector<NodeId>> members(1);
  constexpr size_t kNowhere = SIZE_MAX;
  std::vector<size_t> home(graph.size(), kNowhere);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_constant || graph[id].op.is<prim::Input>()) continue;
    const size_t target = target_of(id);
    if (!members.back().empty() && target != segments.back().target) {
      segments.emplace_back();
      members.emplace_back();
    }
    segments.back().target = target;
    members.back().push_back(id);
    home[id] = segments.size() - 1;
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
    const size_t own = home[after];
    const bool is_early =
        own != kNowhere && segments[own].target == early_target &&
        std::max(last_reader[before], last_reader[after]) <= own &&
        std::ranges::count(graph.outputs, before) + std::ranges::count(graph.outputs, after) == 1;
    Segment& segment = is_early ? segments[own] : segments.back();
    segment.carried.push_back(first_carried + k);
    segment.inputs.push_back(before);
  }

  // Backwards, so that each segment knows what the later ones need from it.
  segments.back().outputs.assign(graph.outputs.begin(), graph.outputs.begin() + first_carried);
  std::vector<bool> exported(graph.size());
  for (size_t k = segments.size(); k-- > 0;) {
    for (const int64_t index : segments[k].carried)
      segments[k].outputs.push_back(graph.outputs[index]);
    segments[k].graph = extract(graph, members[k], segments[k].outputs, segments[k].inputs);
    for (const NodeId id : members[k]) {
      if (const auto* opaque = graph[id].op.as<prim::Opaque>()) {
        segments[k].node_count += std::max<int64_t>(opaque->code->node_count(), 1);
      } else if (!is_opaque(graph, id)) {
        ++segments[k].node_count;
      }
    }
    for (const NodeId id : segments[k].inputs) {
      if (home[id] != kNowhere && !exported[id]) segments[home[id]].outputs.push_back(id);
      exported[id] = true;
    }
  }
  return segments;
}

}  // namespace taper
