#include "passes/partition.h"

#include "graph/builder.h"

namespace taper {

std::vector<Segment> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of,
                               int64_t carried) {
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

  // Backwards, so that each segment knows what the later ones need from it.
  segments.back().outputs = graph.outputs;
  segments.back().inputs.assign(graph.inputs.end() - carried, graph.inputs.end());
  std::vector<bool> exported(graph.size());
  for (size_t k = segments.size(); k-- > 0;) {
    segments[k].graph = extract(graph, members[k], segments[k].outputs, segments[k].inputs);
    segments[k].node_count = std::ssize(members[k]);
    for (const NodeId id : segments[k].inputs) {
      if (home[id] != kNowhere && !exported[id]) segments[home[id]].outputs.push_back(id);
      exported[id] = true;
    }
  }
  return segments;
}

}  // namespace taper
