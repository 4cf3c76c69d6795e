// Writes new keys or values into a KV cache. One pass saves each old row, and narrows the new one
// from wherever it lies.
#include <atomic>
#include <cstring>

#include "base/os/pages.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/indexed_rows.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

struct CacheWrite {
  int64_t axis;
  IndexedRows indexed;
  Place updates;  ///< Of float32.
  Place cache;
  /// If the cache is the caller's: whether each old row was saved. Most are zeros, and are not.
  std::optional<Place> is_saved = {};
  int64_t saved = 0;  ///< In the sparse memory.

  int64_t row_bytes() const { return updates.shape()[3] * element_size(cache.dtype); }
  /// The sequences and heads. Each has a row for each position, and only those can coincide.
  int64_t lines() const { return updates.shape()[0] * updates.shape()[3 - axis]; }

  std::byte* copy_of(const Frame& frame, int64_t number) const {
    return frame.sparse_memory + saved + (number * row_bytes());
  }

  /// Calls `action(update, row, number)` for each row of a line.
  void for_each_row(const Frame& frame, int64_t line, bool backwards, const auto& action) const {
    const int64_t heads = updates.shape()[3 - axis];
    const auto start_in = [&](const Place& place) {
      return (line / heads * place.strides()[0]) + (line % heads * place.strides()[3 - axis]);
    };
    const float* const first_update = frame.floats(updates) + start_in(updates);
    const int64_t size = element_size(cache.dtype);
    std::byte* const first_row = frame.bytes(cache) + (start_in(cache) * size);
    const std::span positions = indexed.positions(frame);
    for (int64_t step = 0; step < indexed.count; ++step) {
      const int64_t k = backwards ? indexed.count - 1 - step : step;
      action(first_update + (k * updates.strides()[axis]),
             first_row + (positions[k] * cache.strides()[axis] * size), (line * indexed.count) + k);
    }
  }

  void write(const Frame& frame) const {
    const int64_t length = updates.shape()[3];
    const int64_t bytes = row_bytes();
    const auto page_mask = static_cast<uintptr_t>(os::page_size() - 1);
    const auto write_row = [&](const float* update, std::byte* row, int64_t number) {
      if (is_saved) {
        // A new page that is read before it is written faults twice.
        if ((reinterpret_cast<uintptr_t>(row) & page_mask) < static_cast<uintptr_t>(bytes)) {
          const std::atomic_ref first(*row);
          first.store(first.exchange({}, std::memory_order_relaxed), std::memory_order_relaxed);
        }
        const bool is_zeros = *row == std::byte{0} && std::memcmp(row, row + 1, bytes - 1) == 0;
        frame.integers(*is_saved)[number] = is_zeros ? 0 : 1;
        if (!is_zeros) std::memcpy(copy_of(frame, number), row, bytes);
      }
      narrow_run(std::span(update, length), cache.dtype, row);
    };
    frame.for_each_range(lines(), indexed.count * length, [&](Interval range, int /*thread*/) {
      for (int64_t line = range.begin; line < range.end; ++line)
        for_each_row(frame, line, false, write_row);
    });
  }

  void undo(const Frame& frame) const {
    for (int64_t line = 0; line < lines(); ++line) {
      for_each_row(frame, line, true, [&](const float* /*update*/, void* row, int64_t number) {
        frame.integers(is_saved.value())[number] != 0
            ? std::memcpy(row, copy_of(frame, number), row_bytes())
            : std::memset(row, 0, row_bytes());
      });
    }
  }
};

}  // namespace

void plan_cache_write(Planner& planner, const prim::Scatter& op, const Group& group) {
  const Graph& graph = planner.graph();
  const Node& node = graph[group.head()];
  const IndexedRows indexed(planner, group.head(), op.axis, std::span(node.operands).subspan(2),
                            op.wraps);
  const Place updates =
      planner.in_rows(group.feeder ? graph[node.operands[1]].operands[0] : node.operands[1]);
  const Place cache = planner.result_over_operand(group.result(), row_major_order(4));
  CacheWrite step{op.axis, indexed, updates, cache};
  std::function<void(const Frame&)> undo;
  if (planner.is_carried(cache)) {
    planner.keep(indexed.buffer);
    const int64_t rows = step.lines() * indexed.count;
    step.is_saved = planner.keep(planner.allocate(DType::UInt8, {rows}, {0}));
    step.saved = planner.reserve_sparse(rows * step.row_bytes());
    undo = [step](const Frame& frame) { step.undo(frame); };
  }
  planner.add_step(
      planner.label("cache write {} into {}", updates.shape(), cache.shape()),
      [step](const Frame& frame) { step.write(frame); }, std::move(undo));
}

}  // namespace taper::cpu
