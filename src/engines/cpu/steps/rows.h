// For steps that work on one whole line of a tensor at a time.
#pragma once

#include <algorithm>

#include "base/elements.h"
#include "engines/cpu/fusion.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

inline SmallDims with_axis_last(SmallDims order, int64_t axis) {
  const auto place = std::ranges::find(order, axis);
  std::rotate(place, place + 1, order.end());
  return order;
}

/// A group's first operand as adjacent rows along an axis, and its result in the same order.
struct Rows {
  Place input;
  Place output;
  int64_t length;

  Rows(Planner& planner, const Group& group, int64_t axis);

  int64_t count() const { return input.layout.element_count() / length; }
};

/// Adds a step that calls `kernel(frame, row, spare, store)` for rows of any dtype. It gets each as
/// doubles or as int64, and room for as many integers. It passes `store` a span of results.
void add_wide_rows(Planner& planner, std::string_view name, const Rows& rows, const auto& kernel) {
  const Place scratch =
      planner.allocate(DType::Int64, {planner.machine().threads, 2, rows.length}, {0, 1, 2});
  planner.add_step(planner.label("{} {}", name, rows.input.shape()), [=, count = rows.count()](
                                                                         const Frame& frame) {
    const int64_t row_bytes = rows.length * element_size(rows.input.dtype);
    const int64_t result_size = element_size(rows.output.dtype);
    const auto run_as = [&]<typename T>(T) {
      frame.for_each_range(count, 4 * rows.length, [&](Interval range, int thread) {
        const int64_t first = thread * scratch.strides()[0];
        const std::span row(static_cast<T*>(frame.base(scratch)) + first, rows.length);
        const std::span spare(static_cast<int64_t*>(frame.base(scratch)) + first + rows.length,
                              rows.length);
        for (int64_t index = range.begin; index < range.end; ++index) {
          widen_run(rows.input.dtype, frame.bytes(rows.input) + (index * row_bytes), row);
          kernel(frame, row, spare, [&]<typename Result>(std::span<Result> results) {
            narrow_run(std::span<const Result>(results), rows.output.dtype,
                       frame.bytes(rows.output) + (index * std::ssize(results) * result_size));
          });
        }
      });
    };
    is_float(rows.input.dtype) ? run_as(double{}) : run_as(int64_t{});
  });
}

}  // namespace taper::cpu
