#include "plan/placement.h"

#include <utility>

#include "graph/evaluate.h"

namespace taper {

Placement::Placement(const Graph& graph, std::vector<bool> in_place)
    : graph_(graph), in_place_(std::move(in_place)), known_(graph.size()) {
  places_.reserve(graph.size());
  copies_.reserve(graph.size() / 4);
}

void Placement::define(NodeId id, const Place& place) {
  known_[id].place = static_cast<int32_t>(places_.size());
  places_.push_back(place);
}

/// The result holds until the next definition.
const Place& Placement::find(NodeId id) {
  if (known_[id].place < 0) define(id, load_constant(id));
  const Place& known = places_[known_[id].place];
  touch(known);
  return known;
}

Place Placement::dense(NodeId id, const SmallDims& order) {
  for (int32_t k = known_[id].latest_copy; k >= 0; k = copies_[k].earlier) {
    if (copies_[k].order != order) continue;
    touch(copies_[k].place);
    return copies_[k].place;
  }
  const auto remember = [&](Place copy) {
    const auto index = static_cast<int32_t>(copies_.size());
    copies_.push_back({order, copy, std::exchange(known_[id].latest_copy, index)});
    return copy;
  };
  if (graph_[id].is_constant) return remember(load_dense_constant(id, order));
  if (const Place& stored = find(id); stored.layout.is_dense(order)) {
    // Axes of size 1 get the strides that a kernel expects.
    Place same{stored.buffer, stored.dtype, Layout::dense(stored.shape(), order)};
    same.layout.offset = stored.layout.offset;
    return same;
  }
  const Place source = place(id);
  const Place result = allocate(source.dtype, source.shape(), order);
  copy(result, source);
  return remember(result);
}

Place Placement::in_rows(NodeId id) {
  const Place rows = place(id);
  return rows.strides().back() == 1 || rows.shape().back() == 1 ? rows : contiguous(id);
}

SmallDims Placement::dominant_order(std::span<const NodeId> values) {
  const NodeId largest = std::ranges::max(values, {}, [&](NodeId id) {
    const Layout& layout = find(id).layout;
    int64_t distinct = 1;
    for (int64_t axis = 0; axis < layout.rank(); ++axis)
      distinct *= layout.strides[axis] == 0 ? 1 : layout.shape[axis];
    return std::pair(distinct, !graph_[id].is_constant);
  });
  return find(largest).layout.order();
}

Place Placement::result(NodeId id, const SmallDims& order) {
  const Place place = allocate(graph_[id].type.dtype, shape(id), order);
  define(id, place);
  return place;
}

bool Placement::define_free_view(NodeId id) {
  const Node& node = graph_[id];
  const Place& source = find(node.operands[0]);
  const std::optional<Layout> layout = view_layout(node.op, source.layout);
  if (layout) define(id, source.with(*layout));
  return layout.has_value();
}

void Placement::define_view(NodeId id) {
  if (define_free_view(id)) return;
  const Place copy = contiguous(graph_[id].operands[0]);
  Layout layout = Layout::contiguous(shape(id));
  layout.offset = copy.layout.offset;
  define(id, copy.with(layout));
}

Place Placement::result_over_operand(NodeId id, const SmallDims& order) {
  const NodeId operand = graph_[id].operands[0];
  if (in_place_[id] && place(operand).layout.is_dense(order) && !is_shared(place(operand))) {
    define(id, dense(operand, order));
    return place(id);
  }
  Place fresh = result(id, order);
  copy(fresh, place(operand));
  return fresh;
}

}  // namespace taper
