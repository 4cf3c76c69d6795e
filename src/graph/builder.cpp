#include "graph/builder.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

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

/// As `Builder::finish`. `take` copies or moves a node out of `whole`.
Graph needed_part(const Graph& whole, const Values& outputs, std::vector<NodeId> roots,
                  const std::function<Node(NodeId)>& take) {
  roots.insert(roots.end(), whole.inputs.begin(), whole.inputs.end());
  for (const Value& output : outputs) roots.push_back(output.id());
  std::vector<bool> is_needed(whole.size());
  for (const NodeId id : roots) is_needed[id] = true;
  for (NodeId id = whole.size() - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    for (const NodeId operand : whole[id].operands) is_needed[operand] = true;
  }

  Graph result;
  std::vector<NodeId> new_ids(whole.size());
  for (NodeId id = 0; id < whole.size(); ++id) {
    if (!is_needed[id]) continue;
    new_ids[id] = result.size();
    for (NodeId& operand : result.nodes.emplace_back(take(id)).operands) operand = new_ids[operand];
  }
  for (const NodeId input : whole.inputs) result.inputs.push_back(new_ids[input]);
  for (const Value& output : outputs) result.outputs.push_back(new_ids[output.id()]);
  return result;
}

/// Equal constants share a node, which must not pass for one of them alone.
void merge_names(Primitive& kept, const Primitive& merged) {
  const auto* a = kept.as<prim::Constant>();
  const auto* b = merged.as<prim::Constant>();
  if (a == nullptr || a->name.empty() || a->name == b->name) return;
  const bool is_unnamed_view = b->name.empty() && b->tensor.data() == a->tensor.data();
  if (!is_unnamed_view) kept = prim::Constant{a->tensor};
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

Value Builder::constant(Tensor tensor, std::string name) {
  return add(prim::Constant{std::move(tensor), std::move(name)}, {});
}

Value Builder::input(TensorType type) {
  Symbols symbols;
  for (const Size& size : type.shape) size.collect_symbols(symbols);
  for (const auto& [name, bounds] : symbols) symbols_.emplace(name, 0);
  const Value value = add(prim::Input{std::ssize(graph_.inputs), std::move(type)}, {});
  graph_.inputs.push_back(value.id());
  return value;
}

size_t Builder::request(const Primitive& op, std::span<const NodeId> operands) {
  poll_cancellation();
  // Requests for nodes that exist count too, since a small file can ask for one without end.
  require_few_nodes(std::max(graph_.size(), ++requests_ / 4));
  size_t hash = op.hash();
  for (const NodeId operand : operands) hash = (hash * 1000003) + operand;
  // No two draws are equal, so they would only crowd one bucket.
  return op.is<prim::Random>() ? graph_.size() : hash;
}

size_t Builder::bucket_of(size_t hash) const {
  return (uint64_t{hash} * 0x9E3779B97F4A7C15 >> 32) & (buckets_.size() - 1);
}

NodeId Builder::find(size_t hash, const Primitive& op, std::span<const NodeId> operands) const {
  NodeId id = op.is<prim::Random>() ? -1 : buckets_[bucket_of(hash)];
  while (id >= 0 && (entries_[id].hash != hash ||
                     !std::ranges::equal(graph_[id].operands, operands) || graph_[id].op != op))
    id = entries_[id].earlier;
  return id;
}

Value Builder::insert(size_t hash, Node node) {
  const Primitive& op = node.op;
  node.is_constant =
      !op.is<prim::Input, prim::Random, prim::Opaque>() && !op.is_effect() && !op.is_fused() &&
      op.bodies().empty() &&
      std::ranges::all_of(node.operands, [&](NodeId id) { return graph_[id].is_constant; }) &&
      op.has_fixed_sizes();
  node.view_depth = op.is_view() ? graph_[node.operands[0]].view_depth + 1 : 0;
  require_feasible(graph_, node);
  const NodeId id = graph_.size();
  graph_.nodes.push_back(std::move(node));
  entries_.push_back({hash, -1});
  const bool grows = entries_.size() > buckets_.size();
  if (grows) buckets_.assign(4 * buckets_.size(), -1);
  for (NodeId k = grows ? 0 : id; k <= id; ++k)
    entries_[k].earlier = std::exchange(buckets_[bucket_of(entries_[k].hash)], k);
  return {*this, id};
}

Value Builder::add(Primitive op, const std::vector<Value>& operands) {
  std::vector<NodeId> ids(operands.size());
  std::ranges::transform(operands, ids.begin(), &Value::id);
  const size_t hash = request(op, ids);
  if (const NodeId known = find(hash, op, ids); known >= 0) {
    merge_names(graph_.nodes[known].op, op);
    return {*this, known};
  }

  std::vector<const TensorType*> types(ids.size());
  std::ranges::transform(operands, types.begin(), [](Value x) { return &x.node().type; });
  TensorType type = infer_type(op, types);
  if (is_encoded(type.dtype))
    unsupported("the dtype {} is not supported here", to_string(type.dtype));
  if (!operands.empty() && changes_nothing(op, *types[0], type)) return operands[0];
  return insert(hash, {std::move(op), std::move(ids), std::move(type), false, origins_});
}

Value Builder::adopt(Node node) {
  const size_t hash = request(node.op, node.operands);
  const NodeId known = find(hash, node.op, node.operands);
  if (known < 0) return insert(hash, std::move(node));
  merge_names(graph_.nodes[known].op, node.op);
  return {*this, known};
}

Graph Builder::finish(const std::vector<Value>& outputs) const {
  return finish(outputs, effects(graph_));
}

Graph Builder::finish(const std::vector<Value>& outputs, std::vector<NodeId> kept) const& {
  return needed_part(graph_, outputs, std::move(kept), [&](NodeId id) { return graph_[id]; });
}

Graph Builder::finish(const std::vector<Value>& outputs, std::vector<NodeId> kept) && {
  return needed_part(graph_, outputs, std::move(kept),
                     [&](NodeId id) { return std::move(graph_.nodes[id]); });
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
  for (; std::ssize(entries_) > first; entries_.pop_back())
    buckets_[bucket_of(entries_.back().hash)] = entries_.back().earlier;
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
  std::vector<NodeId> kept = effects(builder.graph());
  return std::move(builder).finish(values_of(outputs), std::move(kept));
}

}  // namespace taper
