#include "plan/placement.h"

#include "graph/evaluate.h"

namespace taper {

Place Placement::place(NodeId id) {
  std::optional<Place>& known = places_[id];
  if (!known) known = load_constant(id);
  return touch(*known);
}

Place Placement::dense(NodeId id, const Dims& order) {
  if (const auto known = copies_.find({id, order}); known != copies_.end())
    return touch(known->second);
  if (graph_[id].is_constant) return copies_[{id, order}] = load_dense_constant(id, order);
  const Place source = place(id);
  if (source.layout.is_dense(order)) {
    Layout wanted = Layout::dense(source.shape(), order);
    wanted.offset = source.layout.offset;
    return source.with(wanted);  // Axes of size 1 get the strides that a kernel expects.
  }
  const Place result = allocate(source.dtype, source.shape(), order);
  copy(result, source);
  return copies_[{id, order}] = result;
}

Place Placement::in_rows(NodeId id) {
  const Place rows = place(id);
  return rows.strides().back() == 1 || rows.shape().back() == 1 ? rows : contiguous(id);
}

Dims Placement::dominant_order(std::span<const NodeId> values) {
  const NodeId largest = std::ranges::max(values, {}, [&](NodeId id) {
    const Layout layout = place(id).layout;
    int64_t distinct = 1;
    for (int64_t axis = 0; axis < layout.rank(); ++axis)
      distinct *= layout.strides[axis] == 0 ? 1 : layout.shape[axis];
    return std::pair(distinct, !graph_[id].is_constant);
  });
  return place(largest).layout.order();
}

Place Placement::result(NodeId id, const Dims& order) {
  const Place place = allocate(graph_[id].type.dtype, shape(id), order);
  define(id, place);
  return place;
}

void Placement::define_view(NodeId id) {
  const Node& node = graph_[id];
  Place source = place(node.operands[0]);
  std::optional<Layout> layout = view_layout(node.op, source.layout);
  if (!layout) {
    source = contiguous(node.operands[0]);
    layout = Layout{shape(id), contiguous_strides(shape(id)), source.layout.offset};
  }
  define(id, source.with(*layout));
}

Place Placement::result_over_operand(NodeId id, const Dims& order) {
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
