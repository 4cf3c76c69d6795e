// Softmax and norms.
#include "engines/cpu/steps/rows.h"

#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// Adds a step that calls `kernel(frame, input row, output row)`.
void add_float_rows(Planner& planner, std::string_view name, const Rows& rows, const auto& kernel) {
  planner.add_step(
      planner.label("{} {}", name, rows.input.shape()),
      [kernel, input = Address::of(rows.input), output = Address::of(rows.output),
       length = rows.length, count = rows.count()](const Frame& frame) {
        frame.for_each_range(count, 2 * length, [&](Interval range, int /*thread*/) {
          for (int64_t at = range.begin * length; at < range.end * length; at += length)
            kernel(frame, frame.floats(input) + at, std::span(frame.floats(output) + at, length));
        });
      });
}

/// A short axis cannot fill a vector, so the vectors run across the other axes instead.
void plan_short_softmax(Planner& planner, const prim::Softmax& op, const Group& group) {
  constexpr int64_t kStrip = 256;
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const Layout layout = planner.place(operand).layout;
  SmallDims order = layout.order();
  if (Layout::dense(layout.shape, order).strides[op.axis] < planner.machine().simd.lanes) {
    std::ranges::stable_partition(order, [&](int64_t axis) { return axis == op.axis; });
  }
  const Place input = planner.dense(operand, order);
  const Place output = planner.result(group.result(), order);
  const int64_t length = layout.shape[op.axis];
  const int64_t inner = input.strides()[op.axis];
  const int64_t strips = ceil_div(inner, kStrip);
  const int64_t tasks = layout.element_count() / (length * inner) * strips;
  planner.add_step(planner.label("softmax {}", layout.shape), [=](const Frame& frame) {
    frame.for_each_range(tasks, 2 * length * (inner / strips), [&](Interval range, int /*thread*/) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t column = task % strips * kStrip;
        const int64_t at = (task / strips * length * inner) + column;
        softmax_columns(op.kind, frame.floats(input) + at, length, inner,
                        std::min(kStrip, inner - column), frame.floats(output) + at);
      }
    });
  });
}

}  // namespace

Rows::Rows(Planner& planner, const Group& group, int64_t axis) {
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const SmallDims order = with_axis_last(planner.place(operand).layout.order(), axis);
  input = planner.dense(operand, order);
  output = planner.result(group.result(), order);
  length = input.shape()[axis];
}

void plan(Planner& planner, const prim::Softmax& op, const Group& group) {
  // From here on, a row's own work outweighs that of combining its lanes.
  constexpr int64_t kLongRow = 32;
  const SmallDims shape = planner.shape(group.head());
  if (shape[op.axis] < kLongRow && product(shape) >= kLongRow * shape[op.axis])
    return plan_short_softmax(planner, op, group);
  add_float_rows(planner, "softmax", Rows(planner, group, op.axis),
                 [op](const Frame& /*frame*/, const float* x, std::span<float> out) {
                   softmax_row(op.kind, x, out);
                 });
}

void plan(Planner& planner, const prim::Norm& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const Address scale = planner.contiguous_address(node.operands[1]);
  const Address shift = planner.contiguous_address(node.operands[2]);
  add_float_rows(planner, op.centered ? "layer norm" : "rms norm",
                 Rows(planner, group, node.type.rank() - 1),
                 [=](const Frame& frame, const float* x, std::span<float> out) {
                   norm_row(op.centered, static_cast<float>(op.epsilon), x, frame.floats(scale),
                            frame.floats(shift), out);
                 });
}

}  // namespace taper::cpu
