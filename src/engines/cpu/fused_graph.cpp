#include "engines/cpu/fused_graph.h"

#include <algorithm>

#include "engines/cpu/steps/depthwise.h"
#include "plan/memory_plan.h"

namespace taper::cpu {
namespace {

bool is_gemm(const Node& node) { return node.op.is<prim::MatMul, prim::Convolution>(); }

std::vector<FusedGraph::Feed> find_feeds(const Graph& graph, const std::vector<Group>& groups) {
  const std::vector<int64_t> uses = count_uses(graph);
  std::vector<FusedGraph::Feed> feeds;
  for (size_t filter = 0; filter < groups.size(); ++filter) {
    const Node& head = graph[groups[filter].head()];
    if (!head.op.is<prim::Convolution>() || uses[head.operands[0]] != 1) continue;
    const auto feeder = std::ranges::lower_bound(groups, head.operands[0], {}, &Group::result);
    if (feeder->result() != head.operands[0] || !can_feed(graph, *feeder, groups[filter])) continue;
    feeds.push_back({static_cast<size_t>(feeder - groups.begin()), filter, groups[filter]});
    feeds.back().fused.feeder = std::make_shared<Group>(*feeder);
  }
  return feeds;
}

/// When each node reads its operands, at the latest. The users of a dequantized value may do that
/// for it.
Dims reading_times(const Graph& graph, const FusedGraph& fused) {
  Dims times(graph.size());
  const auto note = [&](const Group& group) {
    for (const NodeId id : group.all_nodes()) {
      times[id] = std::max(times[id], group.result());
      for (const NodeId operand : graph[id].operands) {
        if (graph[operand].op.is<prim::Dequantize, prim::FakeQuantize>())
          times[operand] = std::max(times[operand], group.result());
      }
    }
  };
  std::ranges::for_each(fused.groups, note);
  std::ranges::for_each(fused.feeds, note, &FusedGraph::Feed::fused);
  return times;
}

}  // namespace

FusedGraph::FusedGraph(const Graph& graph, int64_t carried_count)
    : carried(carried_count),
      groups(fuse(graph)),
      feeds(find_feeds(graph, groups)),
      concat_slots(find_concat_slots(graph)),
      has_one_gemm(std::ranges::count_if(graph.nodes, is_gemm) == 1),
      constants(std::make_shared<ConstantCache>(graph.size())) {
  in_place = find_updates_in_place(graph, reading_times(graph, *this), carried);
}

}  // namespace taper::cpu
