#include "passes/partition.h"

#include <set>
#include <unordered_map>

#include "graph/builder.h"

namespace taper {
namespace {

/// Fills in a segment's graph and inputs, given its nodes and outputs.
void extract(const Graph& whole, const std::vector<NodeId>& members, Segment& segment) {
  std::set<NodeId> outside(segment.outputs.begin(), segment.outputs.end());
  for (const NodeId id : members)
    outside.insert(whole[id].operands.begin(), whole[id].operands.end());
  for (const NodeId id : members) outside.erase(id);

  Builder builder;
  std::unordered_map<NodeId, Value> values;
  const auto look_up = [&](const std::vector<NodeId>& ids) {
    std::vector<Value> found;
    found.reserve(ids.size());
    for (const NodeId id : ids) found.push_back(values.at(id));
    return found;
  };
  std::vector<NodeId> constants;
  for (const NodeId id : outside) {
    (whole[id].is_constant ? constants : segment.inputs).push_back(id);
    if (!whole[id].is_constant) values.emplace(id, builder.input(whole[id].type));
  }
  for (const std::vector<NodeId>& ids : {ancestors(whole, constants), members}) {
    for (const NodeId id : ids) {
      builder.set_origins(whole[id].origins);
      values.emplace(id, builder.add(whole[id].op, look_up(whole[id].operands)));
    }
  }
  segment.graph = builder.finish(look_up(segment.outputs));
  segment.node_count = std::ssize(members);
}

}  // namespace

std::vector<Segment> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of) {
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
  std::vector<bool> exported(graph.size());
  for (size_t k = segments.size(); k-- > 0;) {
    extract(graph, members[k], segments[k]);
    for (const NodeId id : segments[k].inputs) {
      if (home[id] != kNowhere && !exported[id]) segments[home[id]].outputs.push_back(id);
      exported[id] = true;
    }
  }
  return segments;
}

}  // namespace taper
