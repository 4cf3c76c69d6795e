#include "aten/rules/layer/interpolation.h"
#include "graph/resampling.h"

namespace taper::aten::layer {
namespace {

Value bordered_rows(Value images) {
  images = move_axis(images, 1, -1);
  prim::Pad border{Shape(images.rank(), 1), {}, 0};
  border.before.front() = border.before.back() = 0;
  border.after = border.before;
  return flatten(images.builder().add(border, {images}), 0, -2);
}

}  // namespace

Neighbors nearest_neighbor(Value position) {
  return {{unary(prim::Unary::Round, position), scalar(position, 1)}};
}

Neighbors linear_neighbors(Value position) {
  const Value below = floor(position);
  return {{below, 1 - (position - below)}, {below + 1, position - below}};
}

Neighbors cubic_neighbors(Value position) {
  const Value below = floor(position);
  Neighbors neighbors;
  for (const int offset : {-1, 0, 1, 2})
    neighbors.push_back({below + offset, cubic_weight(abs(position - below - offset), kCubic)});
  return neighbors;
}

Value cubic_weight(Value distance, double a) {
  const Value near = (((distance * (a + 2)) - (a + 3)) * square(distance)) + 1;
  const Value far = (((((distance - 5) * distance) + 8) * distance) - 4) * a;
  return select(distance > 2, scalar(distance, 0), select(distance < 1, near, far));
}

Sampler::Sampler(Value images) : sizes_(sizes_from(images, 2)), rows_(bordered_rows(images)) {}

Value Sampler::read(Value row, const std::vector<Neighbors>& axes, size_t axis) const {
  if (axis == sizes_.size()) return gather(rows_, 0, {row});
  MaybeValue total;
  for (const auto& [position, weight] : axes.at(axis)) {
    // Whatever lies outside, NaN too, reads the border.
    const Value inside = (position > -1) & (position < size_like(position, sizes_[axis]));
    const Value column = cast(only_where(inside, position + 1), DType::Int64);
    const Value term = read((row * size_like(row, sizes_[axis] + 2)) + column, axes, axis + 1) *
                       unsqueeze(weight, -1);
    total = total ? *total + term : term;
  }
  return total.value();
}

}  // namespace taper::aten::layer
