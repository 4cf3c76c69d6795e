#include "engines/cpu/steps/indexed_rows.h"

#include <atomic>
#include <cstring>

#include "base/loop_nest.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/tied_table.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

/// The layouts are the positions', and then each index's.
struct IndexStep {
  /// Positions that stay in the first-level cache from one axis to the next.
  static constexpr int64_t kRun = 2048;

  std::vector<Place> indices;
  SmallDims sizes;  ///< Of the axes that they address.
  bool wraps;
  Place positions;
  LoopNest nest;

  /// Calls `action(indices, positions)` for each axis of each run.
  void for_each_run(const Frame& frame, Interval range, const auto& action) const {
    const int64_t columns = nest.columns().count;
    for (int64_t at = range.begin; at < range.end;) {
      const int64_t row = at / columns;
      const int64_t column = at - (row * columns);
      const int64_t count = std::min({kRun, columns - column, range.end - at});
      for (int64_t k = 0; k < std::ssize(indices); ++k) {
        const int64_t offset =
            nest.offset(k + 1, row / nest.rows().count, row % nest.rows().count, column);
        action(IndexRun{static_cast<const int64_t*>(frame.base(indices[k])) + offset,
                        nest.columns().strides[k + 1], sizes[k], wraps, k == 0},
               std::span(static_cast<int32_t*>(frame.base(positions)) + at, count));
      }
      at += count;
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t count = positions.shape()[0];
    std::atomic<bool> has_missed = false;
    frame.for_each_range(count, std::ssize(indices), [&](Interval range, int /*thread*/) {
      for_each_run(frame, range, [&](const IndexRun& run, std::span<int32_t> flat) {
        if (!extend_positions(run, flat)) has_missed = true;
      });
    });
    if (!has_missed) return;
    for_each_run(frame, {0, count}, [&](const IndexRun& run, std::span<int32_t> flat) {
      for (int64_t k = 0; k < std::ssize(flat); ++k)
        checked_index(run.indices[k * run.stride], run.size, wraps);
    });
  }
};

Extents indexed_extents(const SmallDims& shape, int64_t axis, size_t indices) {
  return Extents::around(shape, row_major_order(std::ssize(shape)),
                         {axis, axis + static_cast<int64_t>(indices)});
}

IndexedRows rows_of_gather(Planner& planner, NodeId id) {
  const Node& node = planner.graph()[id];
  const prim::Gather& op = *node.op.as<prim::Gather>();
  return {planner, id, op.axis, std::span(node.operands).subspan(1), op.wraps};
}

}  // namespace

Extents Extents::around(const SmallDims& shape, const SmallDims& order, Interval axes) {
  Extents extents{1, 1, 1};
  for (int64_t k = 0; k < std::ssize(order); ++k)
    (k < axes.begin ? extents.outer
     : k < axes.end ? extents.length
                    : extents.inner) *= shape[order[k]];
  return extents;
}

Extents Extents::along(const SmallDims& shape, const SmallDims& order, int64_t axis) {
  const int64_t place = std::ranges::find(order, axis) - order.begin();
  return around(shape, order, {place, place + 1});
}

IndexedRows::IndexedRows(Planner& planner, NodeId user, int64_t axis,
                         std::span<const NodeId> indices, bool wraps)
    : Extents(
          indexed_extents(planner.shape(planner.graph()[user].operands[0]), axis, indices.size())),
      count(product(planner.shape(indices[0]))),
      buffer(planner.allocate(DType::Int32, {count}, {0})) {
  if (length > INT32_MAX) unsupported("{} rows are too many to index", length);
  if (count == 0) return;
  std::vector<Place> places;
  std::vector<Layout> layouts;
  const auto nest_of = [&](const auto& place_of) {
    places.clear();
    layouts = {Layout::contiguous(planner.shape(indices[0]))};
    for (const NodeId id : indices) layouts.push_back(places.emplace_back(place_of(id)).layout);
    return LoopNest(layouts);
  };
  // An index that is expanded, as a coordinate is, is read where it lies unless its runs are short.
  constexpr int64_t kShortRun = 8;
  LoopNest nest = nest_of([&](NodeId id) { return planner.place(id); });
  if (nest.columns().count < std::min(kShortRun, count))
    nest = nest_of([&](NodeId id) { return planner.contiguous(id); });
  const SmallDims shape = planner.shape(planner.graph()[user].operands[0]);
  planner.add_step_for(user, planner.label("index {}", layouts[0].shape),
                       IndexStep{std::move(places),
                                 {shape.begin() + axis, shape.begin() + axis + std::ssize(indices)},
                                 wraps,
                                 buffer,
                                 std::move(nest)});
}

GatheredRows::GatheredRows(Planner& planner, NodeId id)
    : rows_(rows_of_gather(planner, id)),
      source_(planner.contiguous_address(planner.graph()[id].operands[0])),
      element_size_(element_size(planner.graph()[id].type.dtype)),
      tied_(TiedTable::of(planner, id)) {}

void GatheredRows::copy(const Frame& frame, Interval elements, void* to) const {
  const std::span<const int32_t> positions = rows_.positions(frame);
  const int64_t inner = rows_.inner;
  const int64_t row_bytes = inner * element_size_;
  for (int64_t at = elements.begin; at < elements.end;) {
    std::byte* target = static_cast<std::byte*>(to) + ((at - elements.begin) * element_size_);
    const int64_t row = at / inner;
    const int64_t within = at - (row * inner);
    const std::byte* plane = frame.bytes(source_) + (row / rows_.count * rows_.length * row_bytes);
    if (tied_ != nullptr && tied_->is_packed()) {
      const int64_t count = std::min(inner - within, elements.end - at);
      tied_->copy(positions[row], {within, within + count}, target);
      at += count;
    } else if (within == 0 && elements.end - at >= inner) {
      const int64_t count = (elements.end - at) / inner;
      gather_rows({plane, rows_.length * row_bytes, row_bytes, positions, row % rows_.count, count,
                   target});
      at += count * inner;
    } else {
      const int64_t count = std::min(inner - within, elements.end - at);
      std::memcpy(target,
                  plane + (positions[row % rows_.count] * row_bytes) + (within * element_size_),
                  count * element_size_);
      at += count;
    }
  }
}

void plan(Planner& planner, const prim::Gather& /*op*/, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const GatheredRows gathered(planner, group.head());
  const Place result = planner.result(group.result(), row_major_order(node.type.rank()));
  planner.add_step(
      planner.label("gather {} from {}", result.shape(), planner.shape(node.operands[0])),
      [gathered, to = Address::of(result), size = element_size(result.dtype)](const Frame& frame) {
        const IndexedRows& rows = gathered.rows();
        frame.for_each_range(
            rows.outer * rows.count, rows.inner + 4, [&](Interval range, int /*thread*/) {
              gathered.copy(frame, {range.begin * rows.inner, range.end * rows.inner},
                            frame.bytes(to) + (range.begin * rows.inner * size));
            });
      });
}

}  // namespace taper::cpu
