#include "graph/builder.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/encodings.h"
#include "base/layout.h"
#include "graph/limits.h"

namespace taper {
namespace {

bool changes_nothing(const Primitive& op, const TensorType& from, const TensorType& to) {
  if (const auto* permute = op.as<prim::Permute>()) return std::ranges::is_sorted(permute->order);
  if (const auto* slice = op.as<prim::Slice>())
    return slice->step == 1 && slice->start == 0 && from == to;
  return op.is<prim::Reshape, prim::Expand, prim::Cast, prim::Bitcast, prim::Concat, prim::Pad>() &&
         from == to;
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
  Symbols symbols;
  for (const Size& size : type.shape) size.collect_symbols(symbols);
  for (const auto& [name, bounds] : symbols) symbols_.emplace(name, 0);
  const Value value = add(prim::Input{std::ssize(graph_.inputs), std::move(type)}, {});
  graph_.inputs.push_back(value.id());
  return value;
}

Value Builder::add(Primitive op, const std::vector<Value>& operands) {
  poll_cancellation();
  // Requests for nodes that exist count too, since a small file can ask for one without end.
  require_few_nodes(std::max(graph_.size(), ++requests_ / 4));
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
  if (is_encoded(type.dtype))
    unsupported("the dtype {} is not supported here", to_string(type.dtype));
  if (!operands.empty() && changes_nothing(op, *types[0], type)) return operands[0];
  const bool is_constant = !op.is<prim::Input, prim::Random, prim::Opaque>() && !op.is_effect() &&
                           !op.is_fused() && op.bodies().empty() &&
                           std::ranges::all_of(operands, &Value::is_constant) &&
                           op.has_fixed_sizes();
  const NodeId id = graph_.size();
  Node node{std::move(op), std::move(ids), std::move(type), is_constant, origins_};
  if (node.op.is_view()) node.view_depth = operands[0].node().view_depth + 1;
  require_feasible(graph_, node);
  graph_.nodes.push_back(std::move(node));
  hashes_.push_back(hash);
  if (!graph_[id].op.is<prim::Random>()) by_hash_.emplace(hash, id);  // No two draws are equal.
  return {*this, id};
}

Graph Builder::finish(const std::vector<Value>& outputs) const {
  return finish(outputs, effects(graph_));
}

Graph Builder::finish(const std::vector<Value>& outputs, std::vector<NodeId> kept) const {
  std::vector<NodeId> roots = std::move(kept);
  roots.insert(roots.end(), graph_.inputs.begin(), graph_.inputs.end());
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

Builder::Traced Builder::trace(const std::vector<TensorType>& parameters, const Tracer& tracer) {
  const NodeId first = graph_.size();
  const Origins origins = origins_;
  std::vector<Value> arguments;
  std::vector<NodeId> inputs;
  for (const TensorType& type : parameters) {
    // A negative index keeps a parameter apart from the graph's inputs, and from other parameters.
    arguments.push_back(add(prim::Input{-1 - graph_.size(), type}, {}));
    inputs.push_back(arguments.back().id());
  }
  require_shallow(++tracing_);
  std::vector<NodeId> outputs;
  for (const Value& output : tracer(arguments)) outputs.push_back(output.id());
  --tracing_;

  std::vector<NodeId> roots = effects(graph_, first);
  roots.insert(roots.end(), outputs.begin(), outputs.end());
  std::vector<NodeId> members = ancestors(graph_, roots, first);
  std::erase_if(members, [&](NodeId id) {
    return id < first + std::ssize(parameters) || graph_[id].is_constant;
  });
  Traced traced{extract(graph_, members, outputs, inputs), {}};
  for (const NodeId id : std::span(inputs).first(inputs.size() - parameters.size()))
    traced.captured.emplace_back(*this, id);

  graph_.nodes.erase(graph_.nodes.begin() + first, graph_.nodes.end());
  for (; std::ssize(hashes_) > first; hashes_.pop_back()) {
    for (auto [entry, end] = by_hash_.equal_range(hashes_.back()); entry != end;)
      entry = entry->second >= first ? by_hash_.erase(entry) : std::next(entry);
  }
  origins_ = origins;
  return traced;
}

std::string Builder::unique_symbol(const std::string& name) {
  std::string unique = name;
  while (!symbols_.emplace(unique, 0).second) unique = fmt::format("{}_{}", name, ++symbols_[name]);
  return unique;
}

Graph extract(const Graph& whole, const std::vector<NodeId>& members,
              const std::vector<NodeId>& outputs, std::vector<NodeId>& inputs) {
  std::set<NodeId> outside(outputs.begin(), outputs.end());
  for (const NodeId id : members)
    outside.insert(whole[id].operands.begin(), whole[id].operands.end());
  for (const NodeId id : members) outside.erase(id);
  for (const NodeId id : inputs) outside.erase(id);
  std::vector<NodeId> constants;
  std::vector<NodeId> needed;
  for (const NodeId id : outside) (whole[id].is_constant ? constants : needed).push_back(id);
  inputs.insert(inputs.begin(), needed.begin(), needed.end());

  Builder builder;
  std::unordered_map<NodeId, Value> values;
  const auto values_of = [&](const std::vector<NodeId>& ids) {
    Values found;
    found.reserve(ids.size());
    for (const NodeId id : ids) found.push_back(values.at(id));
    return found;
  };
  for (const NodeId id : inputs) values.insert_or_assign(id, builder.input(whole[id].type));
  for (const std::vector<NodeId>& ids : {ancestors(whole, constants), members}) {
    for (const NodeId id : ids) {
      builder.set_origins(whole[id].origins);
      values.insert_or_assign(id, builder.add(whole[id].op, values_of(whole[id].operands)));
    }
  }
  return builder.finish(values_of(outputs));
}

}  // namespace taper
