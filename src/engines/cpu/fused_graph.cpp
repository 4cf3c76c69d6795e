#include "engines/cpu/fused_graph.h"

#include <algorithm>

#include "base/lists.h"
#include "engines/cpu/steps/depthwise.h"
#include "graph/ops.h"
#include "plan/memory_plan.h"

namespace taper::cpu {
namespace {

bool is_gemm(const Node& node) { return node.op.is<prim::MatMul, prim::Convolution>(); }

/// The slopes, if the group is `select(0 < x, x, x * slopes)`, and they vary only by channel.
std::optional<NodeId> leaky_slopes(const Graph& graph, const Group& group, NodeId x) {
  const Node& choice = graph[group.result()];
  if (group.nodes.size() != 3 || !choice.op.is<prim::Select>() || choice.operands[1] != x)
    return std::nullopt;
  const Node& test = graph[choice.operands[0]];
  const Node& product = graph[choice.operands[2]];
  if (test.op != prim::Binary{prim::Binary::Less} || splat_value(graph, test.operands[0]) != 0 ||
      test.operands[1] != x || product.op != prim::Binary{prim::Binary::Mul} ||
      product.operands[0] != x || choice.type != graph[x].type)
    return std::nullopt;
  const Node& slopes = graph[product.operands[1]];
  const bool suits = slopes.is_constant && element_count(slopes.type.shape) == slopes.type.shape[1];
  return suits ? std::optional(product.operands[1]) : std::nullopt;
}

/// A convolution's group and one that reads its result, as one. Nothing if no kernel does both.
std::optional<Group> fuse_with_reader(const Graph& graph, const Group& convolution,
                                      const Group& reader, int64_t uses) {
  if (graph[reader.head()].op.is<prim::Convolution>()) {
    if (uses != 1 || !can_feed(graph, convolution, reader)) return std::nullopt;
    Group fused = reader;
    fused.feeder = std::make_shared<Group>(convolution);
    return fused;
  }
  const std::optional<NodeId> slopes = leaky_slopes(graph, reader, convolution.result());
  if (!slopes || uses != 3 || convolution.nodes.size() != 1) return std::nullopt;
  Group fused = convolution;
  fused.slopes = slopes;
  append(fused.nodes, reader.nodes);
  return fused;
}

/// The value that the group would filter or rectify.
std::optional<NodeId> fed_operand(const Graph& graph, const Group& group) {
  if (const Node& head = graph[group.head()]; head.op.is<prim::Convolution>())
    return head.operands[0];
  const Node& last = graph[group.result()];
  return last.op.is<prim::Select>() ? std::optional(last.operands[1]) : std::nullopt;
}

std::vector<FusedGraph::Feed> find_feeds(const Graph& graph, const std::vector<Group>& groups) {
  const std::vector<int64_t> uses = count_uses(graph);
  std::vector<FusedGraph::Feed> feeds;
  for (size_t reader = 0; reader < groups.size(); ++reader) {
    const std::optional<NodeId> x = fed_operand(graph, groups[reader]);
    if (!x) continue;
    const auto feeder = std::ranges::lower_bound(groups, *x, {}, &Group::result);
    if (feeder->result() != *x || !graph[feeder->head()].op.is<prim::Convolution>()) continue;
    if (std::optional<Group> fused = fuse_with_reader(graph, *feeder, groups[reader], uses[*x]))
      feeds.push_back({static_cast<size_t>(feeder - groups.begin()), reader, std::move(*fused)});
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
  for (const Group& group : fused.groups) std::ranges::for_each(group.siblings, note);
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
