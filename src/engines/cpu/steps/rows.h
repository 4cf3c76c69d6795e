// For steps that work on one whole line of a tensor at a time.
#pragma once

#include <algorithm>
#include <utility>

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

/// Adds a step that calls `kernel(frame, row, spare)` for rows of any dtype. It gets each as
/// doubles or as int64, and room for as many integers. It returns a span of results at the start of
/// either.
void add_wide_rows(Planner& planner, std::string_view name, const Rows& rows, const auto& kernel) {
  // Short rows are converted many at a time.
  const int64_t at_once = std::max<int64_t>(512 / rows.length, 1);
  const int64_t room = at_once * rows.length;
  const Place scratch =
      planner.allocate(DType::Int64, {planner.machine().threads, 2, room}, {0, 1, 2});
  planner.add_step(planner.label("{} {}", name, rows.input.shape()), [=, count = rows.count()](
                                                                         const Frame& frame) {
    const int64_t length = rows.length;
    const int64_t given = rows.output.layout.element_count() / count;
    const auto run_as = [&]<typename T>(T) {
      frame.for_each_range(count, 4 * length, [&](Interval range, int thread) {
        T* const wide = static_cast<T*>(frame.base(scratch)) + (2 * thread * room);
        int64_t* const spare =
            static_cast<int64_t*>(frame.base(scratch)) + (((2 * thread) + 1) * room);
        const auto run_row = [&](int64_t k) {
          return kernel(frame, std::span(wide + (k * length), length),
                        std::span(spare + (k * length), length));
        };
        for (int64_t first = range.begin; first < range.end; first += at_once) {
          const int64_t some = std::min(at_once, range.end - first);
          widen_run(rows.input.dtype,
                    frame.bytes(rows.input) + (first * length * element_size(rows.input.dtype)),
                    std::span(wide, some * length));
          auto* const results = run_row(0).data();
          for (int64_t k = 1; k < some; ++k) {
            const auto own = run_row(k);
            if (given < length) std::ranges::copy(own, results + (k * given));
          }
          narrow_run(std::span(&std::as_const(*results), some * given), rows.output.dtype,
                     frame.bytes(rows.output) + (first * given * element_size(rows.output.dtype)));
        }
      });
    };
    is_float(rows.input.dtype) ? run_as(double{}) : run_as(int64_t{});
  });
}

}  // namespace taper::cpu
