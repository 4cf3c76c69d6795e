#include "graph/builder.h"

#include <algorithm>

#include "base/check.h"

namespace taper {
namespace {

bool changes_nothing(const Primitive& op, const TensorType& from, const TensorType& to) {
  if (const auto* permute = op.as<prim::Permute>()) return std::ranges::is_sorted(permute->order);
  if (const auto* slice = op.as<prim::Slice>())
    return slice->step == 1 && slice->start == 0 && from == to;
  return op.is<prim::Reshape, prim::Expand, prim::Cast, prim::Concat, prim::Pad>() && from == to;
}

}  // namespace

int64_t wrap_axis(int64_t axis, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require(axis >= -count && axis < count, "dimension {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

const Size& Value::size(int64_t axis) const {
  require(rank() > 0, "a rank-0 tensor has no dimension {}", axis);
  return shape()[wrap_axis(axis, rank())];
}

std::vector<Value> Value::operands() const {
  std::vector<Value> values;
  for (const NodeId operand : node().operands) values.emplace_back(*builder_, operand);
  return values;
}

Value Builder::input(TensorType type) {
  const Value value = add(prim::Input{std::ssize(graph_.inputs), std::move(type)}, {});
  graph_.inputs.push_back(value.id());
  return value;
}

Value Builder::add(Primitive op, const std::vector<Value>& operands) {
  std::vector<NodeId> ids;
  std::vector<const TensorType*> types;
  size_t hash = op.hash();
  for (const Value& operand : operands) {
    ids.push_back(operand.id());
    types.push_back(&operand.node().type);
    hash = (hash * 1000003) + operand.id();
  }
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    const Node& node = graph_[known->second];
    if (node.operands == ids && node.op == op) return {*this, known->second};
  }

  TensorType type = infer_type(op, types);
  if (!operands.empty() && changes_nothing(op, *types[0], type)) return operands[0];
  const bool is_constant = !op.is<prim::Input>() &&
                           std::ranges::all_of(operands, &Value::is_constant) &&
                           op.has_fixed_sizes();
  const NodeId id = graph_.size();
  graph_.nodes.push_back({std::move(op), std::move(ids), std::move(type), is_constant, origins_});
  by_hash_.emplace(hash, id);
  return {*this, id};
}

Graph Builder::finish(const std::vector<Value>& outputs) const {
  std::vector<NodeId> roots = graph_.inputs;
  for (const Value& output : outputs) roots.push_back(output.id());

  Graph result;
  std::vector<NodeId> new_ids(graph_.size());
  for (const NodeId id : ancestors(graph_, roots)) {
    new_ids[id] = result.size();
    Node& node = result.nodes.emplace_back(graph_[id]);
    for (NodeId& operand : node.operands) operand = new_ids[operand];
  }
  for (const NodeId input : graph_.inputs) result.inputs.push_back(new_ids[input]);
  for (const Value& output : outputs) result.outputs.push_back(new_ids[output.id()]);
  return result;
}

}  // namespace taper
