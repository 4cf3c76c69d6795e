// Rotary position embeddings, in one pass.
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {

void plan_rotation(Planner& planner, const Rotation& rotation, NodeId result) {
  const Place a = planner.place(rotation.a);
  const int64_t length = a.shape()[3];
  // The rows go in the order in which they lie.
  SmallDims order = a.layout.order();
  const auto last = std::ranges::find(order, 3);
  std::rotate(last, last + 1, order.end());
  SmallDims result_order = order;
  if (rotation.is_interleaved) result_order.push_back(4);
  const Place whole = planner.result(result, result_order);

  const auto part_of = [&](const Place& place, int64_t index) {
    Layout part = place.layout;
    if (part.rank() == 5) {
      part = part.slice(4, index, 1).reshape(a.shape()).value();
    } else if (part.shape[3] > length) {
      part = part.slice(3, index * length, length);
    }
    return place.with(part.expand(a.shape()).permute(order));
  };
  const Place cos = planner.place(rotation.cos);
  const Place sin = planner.place(rotation.sin);
  // As `RotatedRows` has them.
  const std::array places = {part_of(a, 0),     part_of(planner.place(rotation.b), 0),
                             part_of(cos, 0),   part_of(sin, 0),
                             part_of(cos, 1),   part_of(sin, 1),
                             part_of(whole, 0), part_of(whole, 1)};
  planner.add_step(planner.label("rotary {}", whole.shape()), [places](const Frame& frame) {
    const SmallDims& shape = places[0].shape();
    const auto rotate = [&](Interval range, int /*thread*/) {
      for (int64_t k = range.begin; k < range.end; ++k) {
        const auto rows = [&](size_t index) -> RotatedRows::Matrix {
          const SmallDims& strides = places[index].strides();
          return {frame.floats(places[index]) + (k / shape[1] * strides[0]) +
                      (k % shape[1] * strides[1]),
                  strides[2], strides[3]};
        };
        rotate_rows({shape[2],
                     shape[3],
                     {rows(0), rows(1)},
                     {rows(2), rows(4)},
                     {rows(3), rows(5)},
                     {rows(6), rows(7)}});
      }
    };
    frame.for_each_range(shape[0] * shape[1], 2 * shape[2] * shape[3], rotate);
  });
}

}  // namespace taper::cpu
