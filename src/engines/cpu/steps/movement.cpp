// Steps that move elements of any dtype.
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "base/strided_copy.h"
#include "engines/cpu/steps/steps.h"

#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

/// The rows of a contiguous tensor that some indices address, seen as [outer, length, inner].
struct IndexedRows {
  std::vector<Place> indices;
  SmallDims sizes;  ///< Of the axes that they address.
  bool wraps;
  Place positions;
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t count;

  IndexedRows(Planner& planner, const SmallDims& shape, int64_t axis,
              std::span<const NodeId> index_nodes, bool wrapping)
      : sizes(shape.begin() + axis, shape.begin() + axis + std::ssize(index_nodes)),
        wraps(wrapping),
        outer(product(std::span(shape).first(axis))),
        length(product(sizes)),
        inner(product(std::span(shape).subspan(axis + index_nodes.size()))),
        count(product(planner.shape(index_nodes[0]))) {
    for (const NodeId id : index_nodes) indices.push_back(planner.contiguous(id));
    positions = planner.allocate(DType::Int64, {count}, {0});
  }

  /// Throws if an index is out of range, so it runs before any task.
  std::span<const int64_t> resolve(const Frame& frame) const {
    const std::span flat(static_cast<int64_t*>(frame.base(positions)), count);
    std::ranges::fill(flat, 0);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const auto* index = reinterpret_cast<const int64_t*>(frame.bytes(indices[axis]));
      for (int64_t& position : flat)
        position = (position * sizes[axis]) + checked_index(*index++, sizes[axis], wraps);
    }
    return flat;
  }
};

/// Adds a step that keeps the addressed rows, and puts them back if the call fails.
void save_rows(Planner& planner, IndexedRows rows, const Place& whole) {
  rows.positions = planner.keep(planner.allocate(DType::Int64, {rows.count}, {0}));
  const Place saved =
      planner.keep(planner.allocate(whole.dtype, {rows.outer * rows.count * rows.inner}, {0}));
  const auto for_each_row = [=](const Frame& frame, const auto& action) {
    const int64_t bytes = rows.inner * element_size(whole.dtype);
    const std::span positions(static_cast<const int64_t*>(frame.base(rows.positions)), rows.count);
    std::byte* copy = frame.bytes(saved);
    for (int64_t outer = 0; outer < rows.outer; ++outer) {
      for (const int64_t position : positions) {
        action(frame.bytes(whole) + (((outer * rows.length) + position) * bytes), copy, bytes);
        copy += bytes;
      }
    }
  };
  planner.add_step(
      planner.label("save {} rows", rows.outer * rows.count),
      [=](const Frame& frame) {
        rows.resolve(frame);
        for_each_row(frame,
                     [](void* row, void* copy, int64_t bytes) { std::memcpy(copy, row, bytes); });
      },
      [=](const Frame& frame) {
        for_each_row(frame,
                     [](void* row, void* copy, int64_t bytes) { std::memcpy(row, copy, bytes); });
      });
}

template <typename T>
void add_elements(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  constexpr int64_t kRun = 64;
  std::array<T, kRun> sums;
  std::array<T, kRun> terms;
  for (int64_t at = 0; at < count; at += kRun) {
    const size_t length = std::min(kRun, count - at);
    load_elements<T>(dtype, to, at, 1, {sums.data(), length});
    load_elements<T>(dtype, from, at, 1, {terms.data(), length});
    for (size_t k = 0; k < length; ++k) sums[k] = wrapping_add(sums[k], terms[k]);
    store_elements<T>({sums.data(), length}, dtype, to, at);
  }
}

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

void plan(Planner& planner, const prim::Pad& op, const Group& group) {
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

void plan(Planner& planner, const prim::Gather& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const Place source = planner.contiguous(node.operands[0]);
  const IndexedRows rows(planner, source.shape(), op.axis, std::span(node.operands).subspan(1),
                         op.wraps);
  const Place result = planner.result(group.result(), row_major_order(node.type.rank()));
  const int64_t bytes = rows.inner * element_size(source.dtype);
  planner.add_step(
      planner.label("gather {} from {}", result.shape(), source.shape()), [=](const Frame& frame) {
        const std::span<const int64_t> positions = rows.resolve(frame);
        const std::byte* from = frame.bytes(source);
        std::byte* to = frame.bytes(result);
        frame.for_each_range(
            rows.outer * rows.count, rows.inner + 16, [&](Interval range, int /*thread*/) {
              int64_t outer = range.begin / rows.count;
              for (int64_t k = range.begin, index = k % rows.count; k < range.end; ++k) {
                const std::byte* row = from + (((outer * rows.length) + positions[index]) * bytes);
                // A copy of a known size is one instruction instead of a call.
                bytes == 4 ? std::memcpy(to + (k * 4), row, 4)
                           : std::memcpy(to + (k * bytes), row, bytes);
                if (++index == rows.count) index = 0, ++outer;
              }
            });
      });
}

void plan(Planner& planner, const prim::Scatter& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const Place updates = planner.contiguous(node.operands[1]);
  const Place result =
      planner.result_over_operand(group.result(), row_major_order(node.type.rank()));
  const IndexedRows rows(planner, result.shape(), op.axis, std::span(node.operands).subspan(2),
                         op.wraps);
  const int64_t bytes = rows.inner * element_size(result.dtype);
  if (planner.is_carried(result)) save_rows(planner, rows, result);
  planner.add_step(planner.label("scatter {} into {}", updates.shape(), result.shape()),
                   [=](const Frame& frame) {
                     const std::span<const int64_t> positions = rows.resolve(frame);
                     // Indices may repeat, so one thread takes them all, in order.
                     frame.for_each_range(
                         rows.outer, rows.count * rows.inner, [&](Interval range, int /*thread*/) {
                           const std::byte* from =
                               frame.bytes(updates) + (range.begin * rows.count * bytes);
                           for (int64_t outer = range.begin; outer < range.end; ++outer) {
                             for (const int64_t position : positions) {
                               std::byte* to = frame.bytes(result) +
                                               (((outer * rows.length) + position) * bytes);
                               if (op.adds) {
                                 (is_float(result.dtype)
                                      ? add_elements<float>
                                      : add_elements<int64_t>)(result.dtype, from, to, rows.inner);
                               } else {
                                 std::memcpy(to, from, bytes);
                               }
                               from += bytes;
                             }
                           }
                         });
                   });
}

}  // namespace taper::cpu
