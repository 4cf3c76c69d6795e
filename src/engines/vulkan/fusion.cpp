#include "engines/vulkan/fusion.h"

#include <algorithm>
#include <set>

#include "plan/fusion_tree.h"

namespace taper::vulkan {
namespace {

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), users_(graph.size()), taken_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      taken_[id] = graph[id].is_constant || graph[id].op.is<prim::Input>();
      for (const NodeId operand : graph[id].operands) users_[operand].push_back(id);
    }
  }

  std::vector<Group> groups() {
    std::vector<Group> groups;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!taken_[id] && !is_empty(id) &&
          graph_[id].op.is<prim::MatMul, prim::Convolution, prim::Pool>())
        groups.push_back(take(with_epilogue(id)));
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (taken_[id]) continue;
      if (const auto reader = is_widening(id) ? last_attention_over(id) : std::nullopt) {
        groups.push_back(take({.nodes = {id}, .viewed_until = reader}));
        continue;
      }
      groups.push_back(
          take(is_pointwise(graph_[id]) && !is_empty(id) ? tree_ending_in(id) : Group{{id}}));
    }
    std::ranges::sort(groups, {}, &Group::result);
    return groups;
  }

 private:
  bool is_empty(NodeId id) const { return product(points_of(graph_, id)) == 0; }

  bool is_widening(NodeId id) const {
    return graph_[id].op.is<prim::Cast>() && widened_from(graph_, id);
  }

  /// Nothing unless only attention reads the value, itself or through views.
  std::optional<NodeId> last_attention_over(NodeId id) const {
    if (std::ssize(users_[id]) != uses_[id]) return std::nullopt;
    NodeId last = id;
    for (const NodeId user : users_[id]) {
      std::optional<NodeId> reader;
      if (graph_[user].op.is<prim::Attention>()) reader = user;
      if (graph_[user].op.is_view()) reader = last_attention_over(user);
      if (!reader) return std::nullopt;
      last = std::max(last, *reader);
    }
    return last;
  }

  Group take(Group group) {
    for (const NodeId id : group.nodes) taken_[id] = true;
    return group;
  }

  /// Follows the head's users for as long as they are cheap, and ends at the last that leaves no
  /// earlier value needed outside. So `x * f(x)` fuses, although x has two uses.
  Group with_epilogue(NodeId head) {
    Group best{{head}, *Formula::of(graph_, {&head, 1})};
    std::vector<NodeId> nodes = {head};
    std::multiset<NodeId> waiting;
    for (NodeId last = head; std::ssize(users_[last]) == uses_[last];) {
      waiting.insert(users_[last].begin(), users_[last].end());
      if (waiting.empty()) break;
      const NodeId next = *waiting.begin();
      waiting.erase(next);
      const Node& node = graph_[next];
      // A matmul's result is contiguous, so it can take any shape.
      const bool reshapes =
          node.op.is<prim::Reshape>() && graph_[head].op.is<prim::MatMul>() && waiting.empty();
      if (taken_[next] || !(reshapes || (is_cheap(node) && node.type == graph_[last].type))) break;
      nodes.push_back(last = next);
      if (!waiting.empty()) continue;
      std::optional<Formula> formula = Formula::of(graph_, nodes);
      if (!formula) break;
      best = {nodes, std::move(*formula)};
    }
    return best;
  }

  /// Takes in each operand whose every use is in the group, while the formula fits.
  Group tree_ending_in(NodeId root) {
    Group group;
    grow_fusion_tree(graph_, uses_, root, [&](NodeId id) {
      if (taken_[id] || !is_pointwise(graph_[id]) || is_empty(id)) return false;
      std::vector<NodeId> nodes = group.nodes;
      nodes.insert(nodes.begin(), id);
      std::optional<Formula> formula = Formula::of(graph_, nodes);
      if (formula) group = {std::move(nodes), std::move(*formula)};
      return formula.has_value();
    });
    return group;
  }

  const Graph& graph_;
  std::vector<int64_t> uses_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> taken_;
};

}  // namespace

std::vector<Group> fuse(const Graph& graph) { return Fuser(graph).groups(); }

}  // namespace taper::vulkan
