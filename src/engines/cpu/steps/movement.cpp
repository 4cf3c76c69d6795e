// Steps that move elements of any dtype.
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "base/strided_copy.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

bool is_same(const Place& a, const Place& b) {
  return a.buffer == b.buffer && a.layout.offset == b.layout.offset && a.strides() == b.strides();
}

/// If a reshape only merges and splits the channels of an image, and so keeps its pixels whole:
/// the order of its operand's axes that makes the result a view with channels last.
std::optional<SmallDims> order_for_channels(const Layout& source, const SmallDims& shape) {
  const int64_t spatial = std::ssize(shape) - 2;
  const int64_t channels_end = source.rank() - spatial;
  if (spatial < 1 || channels_end < 2 || source.shape[0] != shape[0] ||
      !std::equal(shape.begin() + 2, shape.end(), source.shape.begin() + channels_end) ||
      source.order().back() >= channels_end)
    return std::nullopt;
  SmallDims order = row_major_order(source.rank());
  std::rotate(order.begin() + 1, order.begin() + channels_end, order.end());
  return order;
}

}  // namespace

void plan_view(Planner& planner, NodeId id) {
  if (planner.define_free_view(id)) return;
  const Node& node = planner.graph()[id];
  const Layout source = planner.place(node.operands[0]).layout;
  const SmallDims shape = planner.shape(id);
  // A channel shuffle needs a copy, but need not leave the order that convolutions want.
  const std::optional<SmallDims> order =
      !planner.is_output(id) ? order_for_channels(source, shape) : std::nullopt;
  if (!order) return planner.define_view(id);
  const Place copy = planner.dense(node.operands[0], *order);
  planner.define(id, copy.with(copy.layout.reshape(shape).value()));
}

void plan(Planner& planner, const prim::Iota& op, const Group& group) {
  const Place result = planner.result(group.result(), {0});
  planner.add_step(planner.label("iota {}", result.shape()),
                   [result, length = op.length.value()](const Frame& frame) {
                     auto* first = static_cast<int64_t*>(frame.base(result));
                     std::iota(first, first + length, int64_t{0});
                   });
}

void plan(Planner& planner, const prim::SizeValue& op, const Group& group) {
  planner.add_step("size",
                   [result = planner.result(group.result(), {}), size = op.size.value()](
                       const Frame& frame) { *static_cast<int64_t*>(frame.base(result)) = size; });
}

void plan(Planner& planner, const prim::Update& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place whole = planner.place(operands[0]);
  const Place part = planner.place(operands[1]);
  const Place result = planner.result_over_operand(group.result(), whole.layout.order());
  const Place target =
      result.with(result.layout.slice(op.axis, op.start.value(), part.shape()[op.axis], op.step));
  if (planner.is_carried(result)) {
    const Place saved =
        planner.keep(planner.allocate(part.dtype, part.shape(), target.layout.order()));
    const StridedCopy save(saved.layout, target.layout, element_size(part.dtype));
    const StridedCopy restore(target.layout, saved.layout, element_size(part.dtype));
    planner.add_step(
        planner.label("save {}", part.shape()),
        [=](const Frame& frame) { save.run(frame.base(saved), frame.base(target)); },
        [=](const Frame& frame) { restore.run(frame.base(target), frame.base(saved)); });
  }
  planner.copy(target, part);
}

void plan(Planner& planner, const prim::Check& op, const Group& group) {
  const Place flags = planner.contiguous(planner.graph()[group.head()].operands[0]);
  planner.add_step("check", [=, count = flags.layout.element_count()](const Frame& frame) {
    if (std::ranges::count(std::span(frame.bytes(flags), count), std::byte{0}) > 0)
      throw Error(ErrorKind::InvalidArgument, op.message);
  });
}

void plan(Planner& planner, const prim::Concat& op, const Group& group) {
  const NodeId id = group.result();
  const std::vector<NodeId>& operands = planner.graph()[id].operands;
  const auto for_each_part = [&](const Place& whole, const auto& action) {
    for (int64_t start = 0; const NodeId operand : operands) {
      const Place part = planner.place(operand);
      const Place room = whole.with(whole.layout.slice(op.axis, start, part.shape()[op.axis]));
      if (!is_same(room, part)) action(room, part);
      start += part.shape()[op.axis];
    }
  };

  // Its parts may already lie side by side, in a larger concatenation.
  if (planner.is_concat_in_use(operands[0])) {
    Place whole = planner.place(operands[0]);
    whole.layout.shape = planner.shape(id);
    bool is_complete = planner.is_shared(whole);
    for_each_part(whole,
                  [&](const Place& /*room*/, const Place& /*part*/) { is_complete = false; });
    if (is_complete) return planner.define(id, whole);
  }
  const SmallDims order = planner.dominant_order(operands);
  const bool goes_in_place =
      planner.is_concat_in_use(id) ||
      (planner.has_concat_slot(id) && order == channels_last_order(std::ssize(order)));
  for_each_part(goes_in_place ? planner.move_into_concat(id) : planner.result(id, order),
                [&](const Place& room, const Place& part) { planner.copy(room, part); });
}

[[gnu::cold]] void plan(Planner& planner, const prim::Pad& op, const Group& group) {
  const Place source = planner.place(planner.graph()[group.head()].operands[0]);
  const Place result = planner.result(group.result(), source.layout.order());
  const Place value = planner.constant(planner.cached(group.head(), {"fill"}, [&] {
    return narrow<double>({op.value}, source.dtype, Dims(source.layout.rank(), 1));
  }));
  Layout inside = result.layout;
  for (int64_t axis = 0; axis < inside.rank(); ++axis) {
    const int64_t before = op.before[axis].value();
    planner.copy(result.with(inside.slice(axis, 0, before)), value);
    planner.copy(
        result.with(inside.slice(axis, before + source.shape()[axis], op.after[axis].value())),
        value);
    inside = inside.slice(axis, before, source.shape()[axis]);
  }
  planner.copy(result.with(inside), source);
}

void plan(Planner& planner, const prim::Bitcast& /*op*/, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const auto as_bytes = [&](const Place& place) {
    Layout layout = Layout::contiguous({byte_count(node.type)});
    layout.offset = place.layout.offset * element_size(place.dtype);
    return Place{place.buffer, DType::UInt8, layout};
  };
  const Place source = as_bytes(planner.contiguous(node.operands[0]));
  planner.copy(as_bytes(planner.result(group.result(), row_major_order(node.type.rank()))), source);
}

}  // namespace taper::cpu
