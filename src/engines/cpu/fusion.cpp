#include "engines/cpu/fusion.h"

#include <algorithm>
#include <map>

#include "engines/cpu/quantised.h"

namespace taper::cpu {
namespace {

using prim::Unary;

bool is_activation(Unary::Kind kind) { return std::ranges::count(kActivations, kind) > 0; }

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), user_(graph.size(), -1), taken_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      taken_[id] = graph[id].is_constant || graph[id].op.is<prim::Input>();
      for (const NodeId operand : graph[id].operands) user_[operand] = id;
    }
  }

  std::vector<Group> groups() {
    std::vector<Group> groups;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (taken_[id]) continue;
      if (graph_[id].op.is<prim::MatMul, prim::Convolution>() || computes_on_bytes(graph_, id))
        groups.push_back(with_epilogue(id));
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (taken_[id]) continue;
      const bool ends_chain = graph_[id].op.is_elementwise() || byte_rounding(graph_, id);
      groups.push_back(ends_chain ? chain_ending_in(id) : Group{{id}});
    }
    drop_unread_floats(groups);
    std::ranges::sort(groups, {}, &Group::result);
    return groups;
  }

 private:
  Group with_epilogue(NodeId head) {
    Group group{.nodes = {head}, .is_on_bytes = computes_on_bytes(graph_, head)};
    bool activated = false;
    while (uses_[group.result()] == 1) {
      const NodeId next = user_[group.result()];
      if (next < 0 || taken_[next] || !absorb(group, next, activated)) break;
      group.nodes.push_back(next);
    }
    for (const NodeId id : group.nodes) taken_[id] = true;
    return group;
  }

  bool absorb(Group& group, NodeId id, bool& activated) const {
    const Node& next = graph_[id];
    const Node& head = graph_[group.head()];
    // A product's result is contiguous, so it can take any shape.
    if (next.op.is<prim::Reshape>()) return head.op.is<prim::MatMul>();
    if (group.rounding) return false;
    if (group.is_on_bytes && !group.residual && !group.epilogue.activation) {
      group.rounding = byte_rounding(graph_, id);
      if (group.rounding) return true;
    }
    if (next.type != graph_[group.result()].type) return false;
    if (const auto* binary = next.op.as<prim::Binary>();
        binary != nullptr && binary->kind == prim::Binary::Add) {
      if (group.residual) return false;
      const NodeId other = next.operands[next.operands[0] == group.result() ? 1 : 0];
      const Shape& shape = graph_[other].type.shape;
      const Size& columns = head.type.shape.back();
      if (head.op.is<prim::MatMul>() && !group.bias && !activated && !shape.empty() &&
          shape.back() == columns && element_count(shape) == columns) {
        group.bias = other;
        return true;
      }
      if (shape != next.type.shape) return false;
      group.residual = other;
      group.epilogue.residual_comes_last = activated;
      return true;
    }
    if (activated) return false;
    if (const auto* clamp = next.op.as<prim::Clamp>()) {
      group.epilogue.low = static_cast<float>(clamp->low);
      group.epilogue.high = static_cast<float>(clamp->high);
      activated = true;
    } else if (const auto* unary = next.op.as<Unary>();
               unary != nullptr && is_activation(unary->kind)) {
      group.epilogue.activation = unary->kind;
      activated = true;
    }
    return activated;
  }

  /// Takes in each operand of the same shape whose every use is in the group.
  Group chain_ending_in(NodeId root) {
    Group group;
    std::map<NodeId, int64_t, std::greater<>> uses_inside = {{root, uses_[root]}};
    for (const auto& [id, count] : uses_inside) {
      const Node& node = graph_[id];
      if (group.nodes.size() == kMaxChain) break;
      if (taken_[id] || count < uses_[id] || (!node.op.is_elementwise() && id != root) ||
          node.type.shape != graph_[root].type.shape)
        continue;
      taken_[id] = true;
      group.nodes.insert(group.nodes.begin(), id);
      for (const NodeId operand : node.operands) ++uses_inside[operand];
    }
    return group;
  }

  void drop_unread_floats(std::vector<Group>& groups) const {
    std::vector<int64_t> float_uses = uses_;
    for (const Group& group : groups) {
      const Node& head = graph_[group.head()];
      if (group.is_on_bytes) --float_uses[head.operands[0]];
      if (!head.op.is_elementwise() && !byte_rounding(graph_, group.head())) continue;
      for (const NodeId id : group.nodes) {
        for (const NodeId operand : graph_[id].operands)
          float_uses[operand] -= byte_affine(graph_, operand) ? 1 : 0;
      }
    }
    std::erase_if(groups, [&](const Group& group) { return float_uses[group.result()] == 0; });
  }

  const Graph& graph_;
  std::vector<int64_t> uses_;
  std::vector<NodeId> user_;  ///< The last one.
  std::vector<bool> taken_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph) { return Fuser(graph).groups(); }

}  // namespace taper::cpu
