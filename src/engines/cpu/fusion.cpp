#include "engines/cpu/fusion.h"

#include <algorithm>
#include <map>

#include "base/elements.h"
#include "engines/cpu/quantized_nodes.h"
#include "graph/ops.h"
#include "plan/fusion_tree.h"

namespace taper::cpu {
namespace {

using prim::Unary;

bool is_activation(Unary::Kind kind) { return std::ranges::count(kActivations, kind) > 0; }

/// Whether the node's kernel reads its first operand through a `Source`.
bool reads_in_runs(const Node& node) {
  return node.op.is<prim::Reduce, prim::ArgReduce, prim::Resize, prim::Resample>() ||
         (node.op.is<prim::Fft>() && node.operands.size() == 1);
}

bool divides_integers(const Node& node) {
  const auto* op = node.op.as<prim::Binary>();
  return op != nullptr && op->kind >= prim::Binary::FloorDiv && op->kind <= prim::Binary::Fmod &&
         is_integer(node.type.dtype);
}

/// A product with a weight that is wide enough for the packed GEMM.
bool is_linear_layer(const Graph& graph, const Group& group) {
  constexpr int64_t kFewestColumns = 16;
  const Node& head = graph[group.head()];
  return head.op.is<prim::MatMul>() && head.type.rank() == 2 && head.type.dtype == DType::Float32 &&
         graph[head.operands[1]].is_constant && head.type.shape[1].value() >= kFewestColumns &&
         !group.quantizer && (!group.bias || graph[*group.bias].is_constant);
}

bool replaces_positions(const Graph& graph, const Node& node) {
  // The general scatter is quicker for shorter rows.
  constexpr int64_t kShortestRow = 16;
  const auto* op = node.op.as<prim::Scatter>();
  return op != nullptr && !op->adds && node.type.rank() == 4 && (op->axis == 1 || op->axis == 2) &&
         node.operands.size() == 3 && graph[node.operands[2]].type.rank() == 1 &&
         node.type.shape[3].bounds().min >= kShortestRow;
}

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
      const bool is_float32 = graph_[id].type.dtype == DType::Float32;
      if ((is_float32 && graph_[id].op.is<prim::MatMul, prim::Convolution>()) ||
          computes_in_int8(graph_, id))
        groups.push_back(with_epilogue(id));
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      std::optional<FoundRotation> found = rotation_ending_in(graph_, uses_, id);
      if (!found || std::ranges::any_of(found->nodes, [&](NodeId own) { return taken_[own]; }))
        continue;
      for (const NodeId own : found->nodes) taken_[own] = true;
      groups.push_back({.nodes = std::move(found->nodes), .rotation = found->rotation});
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (taken_[id]) continue;
      const bool ends_chain = graph_[id].op.is_elementwise() || uint8_quantizer(graph_, id);
      groups.push_back(ends_chain ? chain_ending_in(id)
                                  : Group{.nodes = {id}, .feeder = feeder_of(id)});
    }
    drop_unread_floats(groups);
    std::ranges::sort(groups, {}, &Group::result);
    return with_siblings_joined(std::move(groups));
  }

 private:
  /// A layer moves up to the one before it, if that has the same input. It passes no other layer,
  /// and few go together, since all their results are then in memory at once.
  std::vector<Group> with_siblings_joined(std::vector<Group> groups) const {
    constexpr size_t kMostSiblings = 3;
    std::vector<Group> joined;
    std::optional<size_t> latest;
    for (Group& group : groups) {
      const bool is_linear = is_linear_layer(graph_, group);
      if (is_linear && latest && joined[*latest].siblings.size() < kMostSiblings &&
          can_join(joined[*latest], group)) {
        joined[*latest].siblings.push_back(std::move(group));
        continue;
      }
      if (graph_[group.head()].op.is<prim::MatMul, prim::Convolution, prim::Attention>())
        latest = is_linear ? std::optional(joined.size()) : std::nullopt;
      joined.push_back(std::move(group));
    }
    return joined;
  }

  /// A task multiplies the same columns of each sibling, and so has those of a gate at hand.
  bool can_join(const Group& first, const Group& later) const {
    const auto is_gate = [&](const Group& other) {
      return other.result() == later.residual &&
             graph_[other.head()].type == graph_[later.head()].type;
    };
    return graph_[first.head()].operands[0] == graph_[later.head()].operands[0] &&
           (!later.residual || is_gate(first) || std::ranges::any_of(first.siblings, is_gate));
  }

  /// A value's only user, if that is free.
  std::optional<NodeId> follower(NodeId id) const {
    const bool has_one = uses_[id] == 1 && user_[id] >= 0 && !taken_[user_[id]];
    return has_one ? std::optional(user_[id]) : std::nullopt;
  }

  Group with_epilogue(NodeId head) {
    Group group = extended({.nodes = {head}, .is_int8 = computes_in_int8(graph_, head)});
    const bool is_pool = graph_[head].op.is<prim::Pool>();
    if (!is_pool && !is_depthwise(graph_, head)) {
      if (group.quantizer) absorb_int8_sum(group);
    } else if (!group.quantizer) {
      // Their int8 kernels store only uint8.
      group = is_pool ? Group{{head}} : extended({{head}});
    }
    for (const NodeId id : group.nodes) taken_[id] = true;
    is_layer_result_[group.result()] = is_linear_layer(graph_, group);
    return group;
  }

  Group extended(Group group) const {
    bool activated = false;
    for (auto next = follower(group.result()); next && absorb(group, *next, activated);
         next = follower(*next))
      group.nodes.push_back(*next);
    return group;
  }

  /// Whether a group's kernel can end in a `Quantize`, from constants that are known beforehand.
  bool can_round(const Group& group, const Quantizer& quantizer) const {
    const Node& head = graph_[group.head()];
    if (!group.is_int8 || group.residual || group.epilogue.activation) return false;
    const std::optional<QuantParams> input = uint8_params(graph_, head.operands[0]);
    if (head.op.is<prim::Pool>()) return input == quantizer.params;
    const std::optional<NodeId> bias = head.op.is<prim::MatMul>() ? group.bias : head.operands[2];
    return input && QuantizedWeight::of_layer(graph_, group.head()).value().groups() == 1 &&
           (!bias || graph_[*bias].is_constant);
  }

  /// Takes the sum of a group's dequantized result and other uint8 values, if that is quantized
  /// again.
  void absorb_int8_sum(Group& group) const {
    const std::optional<NodeId> floats = follower(group.result());
    if (!floats || uint8_params(graph_, *floats) != group.quantizer.value().params) return;
    const std::optional<NodeId> sum = follower(*floats);
    if (!sum || graph_[*sum].op != prim::Binary{prim::Binary::Add}) return;
    const NodeId other = graph_[*sum].operands[graph_[*sum].operands[0] == *floats ? 1 : 0];
    if (!uint8_params(graph_, other) || graph_[other].type != graph_[*floats].type) return;

    std::vector<NodeId> nodes = {*floats, *sum};
    std::optional<NodeId> next = follower(*sum);
    const auto* clamp = next ? graph_[*next].op.as<prim::Clamp>() : nullptr;
    if (next && clamp != nullptr) next = follower(nodes.emplace_back(*next));
    const std::optional<Quantizer> quantizer = next ? uint8_quantizer(graph_, *next) : std::nullopt;
    if (!next || !quantizer) return;
    nodes.push_back(*next);
    group.nodes.insert(group.nodes.end(), nodes.begin(), nodes.end());
    group.residual = other;
    group.sum_quantizer = clamp == nullptr ? *quantizer
                                           : after_clamp(*quantizer, static_cast<float>(clamp->low),
                                                         static_cast<float>(clamp->high));
  }

  bool absorb(Group& group, NodeId id, bool& activated) const {
    const Node& next = graph_[id];
    const Node& head = graph_[group.head()];
    // A matmul's result is contiguous, so it can take any shape.
    if (next.op.is<prim::Reshape>()) return head.op.is<prim::MatMul>();
    if (group.quantizer) return false;
    if (const auto quantizer = uint8_quantizer(graph_, id);
        quantizer && can_round(group, *quantizer)) {
      group.quantizer = after_clamp(*quantizer, group.epilogue.low, group.epilogue.high);
      return true;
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
    if (next.op == prim::Binary{prim::Binary::Mul}) {
      const NodeId other = next.operands[next.operands[0] == group.result() ? 1 : 0];
      if (group.residual || !head.op.is<prim::MatMul>() || !is_layer_result_[other] ||
          graph_[other].type != next.type)
        return false;
      group.residual = other;
      group.epilogue.residual_comes_last = group.epilogue.residual_is_factor = activated = true;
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
  Group chain_ending_in(NodeId root, bool may_fail = true) {
    Group group;
    grow_fusion_tree(graph_, uses_, root, [&](NodeId id) {
      const Node& node = graph_[id];
      if (group.nodes.size() == kMaxChain || taken_[id] || (!may_fail && divides_integers(node)) ||
          (!node.op.is_elementwise() && id != root) || node.type.shape != graph_[root].type.shape)
        return false;
      taken_[id] = true;
      group.nodes.insert(group.nodes.begin(), id);
      return true;
    });
    std::map<NodeId, int64_t> uses_inside;
    for (const NodeId id : group.nodes) {
      for (const NodeId operand : graph_[id].operands) ++uses_inside[operand];
    }
    for (const auto& [id, count] : uses_inside) {
      if (count == uses_[id] && graph_[id].type.shape == graph_[root].type.shape)
        take_gather(id, group);
    }
    return group;
  }

  /// If the value is a free `Gather`, or the only reshape of one.
  void take_gather(NodeId id, Group& group) {
    const NodeId gather = graph_[id].op.is<prim::Reshape>() ? graph_[id].operands[0] : id;
    if (taken_[id] || taken_[gather] || !graph_[gather].op.is<prim::Gather>() ||
        (gather != id && uses_[gather] != 1))
      return;
    taken_[id] = taken_[gather] = true;
    group.gathers.push_back(gather);
    if (gather != id) group.gathers.push_back(id);
  }

  /// Null if the node's kernel takes its operands from memory.
  std::shared_ptr<const Group> feeder_of(NodeId id) {
    const Node& node = graph_[id];
    Group feeder;
    if (replaces_positions(graph_, node)) {
      feeder = narrowed_rows(node.operands[1]);
    } else if (node.op.is<prim::Scatter, prim::ScatterReduce>()) {
      feeder = gathered_updates(node);
    } else if (node.op.is<prim::Attention>()) {
      feeder = widened_cache(node);
    } else if (reads_in_runs(node) && uses_[node.operands[0]] == 1) {
      const NodeId operand = node.operands[0];
      take_gather(operand, feeder);
      if (graph_[operand].op.is_elementwise()) feeder = chain_ending_in(operand, false);
    }
    return feeder.all_nodes().empty() ? nullptr : std::make_shared<Group>(std::move(feeder));
  }

  /// The casts of keys and values that are stored in one 16-bit type.
  Group widened_cache(const Node& attention) {
    const std::vector<NodeId> casts = {attention.operands[1], attention.operands[2]};
    for (const NodeId id : casts) {
      if (taken_[id] || uses_[id] != 1 || !graph_[id].op.is<prim::Cast>() ||
          !widened_from(graph_, id) || widened_from(graph_, id) != widened_from(graph_, casts[0]))
        return {};
    }
    for (const NodeId id : casts) taken_[id] = true;
    return {casts};
  }

  Group narrowed_rows(NodeId id) {
    const Node& node = graph_[id];
    if (taken_[id] || uses_[id] != 1 || !node.op.is<prim::Cast>() || !is_half(node.type.dtype) ||
        graph_[node.operands[0]].type.dtype != DType::Float32)
      return {};
    taken_[id] = true;
    return {{id}};
  }

  /// Message passing: `x.index_add(0, to, y[from] * weights)`, with or without the weights.
  Group gathered_updates(const Node& scatter) {
    const Shape& index = graph_[scatter.operands[2]].type.shape;
    const NodeId updates = scatter.operands[1];
    const Node& node = graph_[updates];
    const auto is_free = [&](NodeId id) { return uses_[id] == 1 && !taken_[id]; };
    // The scatter may write in place.
    const auto is_apart = [&](NodeId id) {
      return behind_views(graph_, id) != behind_views(graph_, scatter.operands[0]);
    };
    const auto gathers_rows = [&](NodeId id) {
      const Node& gather = graph_[id];
      const auto* op = gather.op.as<prim::Gather>();
      return op != nullptr && op->axis == 0 && is_free(id) && gather.type == node.type &&
             graph_[gather.operands[1]].type.shape == index && is_apart(gather.operands[0]);
    };
    const auto* plain = scatter.op.as<prim::Scatter>();
    if ((plain != nullptr ? plain->axis : scatter.op.as<prim::ScatterReduce>()->axis) != 0)
      return {};

    Group feeder;
    if (gathers_rows(updates)) take_gather(updates, feeder);
    if (plain == nullptr || !plain->adds || node.op != prim::Binary{prim::Binary::Mul} ||
        node.type.dtype != DType::Float32 || !is_free(updates))
      return feeder;
    Shape one_for_each_row = index;
    one_for_each_row.resize(node.type.shape.size(), 1);
    for (const size_t k : {0, 1}) {
      const NodeId weights = node.operands[1 - k];
      if (!gathers_rows(node.operands[k]) || graph_[weights].type.shape != one_for_each_row ||
          !is_apart(weights))
        continue;
      take_gather(node.operands[k], feeder);
      taken_[feeder.nodes.emplace_back(updates)] = true;
      break;
    }
    return feeder;
  }

  void drop_unread_floats(std::vector<Group>& groups) const {
    std::vector<int64_t> float_uses = uses_;
    for (const Group& group : groups) {
      const Node& head = graph_[group.head()];
      if (group.is_int8) --float_uses[head.operands[0]];
      if (group.sum_quantizer) --float_uses[group.residual.value()];
      const bool is_fed = group.feeder && reads_in_runs(head);
      if (group.rotation) continue;
      if (!is_fed && !head.op.is_elementwise() && !uint8_quantizer(graph_, group.head())) continue;
      for (const NodeId id : is_fed ? group.feeder->nodes : group.nodes) {
        for (const NodeId operand : graph_[id].operands)
          float_uses[operand] -= uint8_params(graph_, operand) ? 1 : 0;
      }
    }
    std::erase_if(groups, [&](const Group& group) { return float_uses[group.result()] == 0; });
  }

  const Graph& graph_;
  std::vector<int64_t> uses_;
  std::vector<NodeId> user_;  ///< The last one.
  std::vector<bool> taken_;
  std::vector<bool> is_layer_result_ = std::vector<bool>(taken_.size());
};

}  // namespace

std::vector<NodeId> Group::all_nodes() const {
  std::vector<NodeId> all = feeder ? feeder->all_nodes() : std::vector<NodeId>();
  all.insert(all.end(), gathers.begin(), gathers.end());
  all.insert(all.end(), nodes.begin(), nodes.end());
  return all;
}

bool writes_cache(const Graph& graph, const Group& group) {
  const Node& node = graph[group.head()];
  return replaces_positions(graph, node) && (group.feeder || node.type.dtype == DType::Float32);
}

std::vector<Group> fuse(const Graph& graph) { return Fuser(graph).groups(); }

}  // namespace taper::cpu
