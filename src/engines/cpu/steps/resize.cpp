// Resizing, as a weighted sum of rows along each spatial axis in turn.
#include "engines/cpu/steps/steps.h"
#include "graph/resampling.h"

namespace taper::cpu {
namespace {

/// From [outer, length, inner] to [outer, new length, inner].
struct ResizeStep {
  Place input;
  Place output;
  int64_t length;
  int64_t inner;
  std::vector<WeightedRow> taps;
  Dims first_tap;  ///< For each output position, and one more.

  void operator()(const Frame& frame) const {
    const int64_t new_length = std::ssize(first_tap) - 1;
    frame.for_each_range(output.layout.element_count() / inner, std::max<int64_t>(inner, 8),
                         [&](Interval rows, int /*thread*/) {
                           const float* from =
                               frame.floats(input) + (rows.begin / new_length * length * inner);
                           float* to = frame.floats(output) + (rows.begin * inner);
                           for (int64_t row = rows.begin, position = row % new_length;
                                row < rows.end; ++row, to += inner) {
                             const std::span sources(&taps[first_tap[position]],
                                                     first_tap[position + 1] - first_tap[position]);
                             if (inner == 1) {
                               float sum = 0;
                               for (const WeightedRow& source : sources)
                                 sum += from[source.offset] * source.weight;
                               *to = sum;
                             } else {
                               mix_rows(from, sources, {to, static_cast<size_t>(inner)});
                             }
                             if (++position == new_length) {
                               position = 0;
                               from += length * inner;
                             }
                           }
                         });
  }
};

}  // namespace

void plan(Planner& planner, const prim::Resize& op, const Group& group) {
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const SmallDims shape = planner.shape(group.head());
  const int64_t rank = std::ssize(shape);
  // For a result that leaves the graph, reordering the small image beats reordering the large one.
  const bool channels_last =
      planner.place(operand).strides()[1] == 1 && !planner.is_output(group.result());
  const SmallDims order = channels_last ? channels_last_order(rank) : row_major_order(rank);

  Place image = planner.dense(operand, order);
  // The innermost axis has the shortest rows, so it goes while the image is still small.
  for (int64_t axis = rank - 1; axis >= 2; --axis) {
    SmallDims resized = image.shape();
    resized[axis] = shape[axis];
    ResizeStep step{image,
                    planner.allocate(DType::Float32, resized, order),
                    image.shape()[axis],
                    image.strides()[axis],
                    {},
                    {0}};
    for (const std::vector<Tap>& taps : resize_taps(op, axis - 2, step.length)) {
      for (const Tap& tap : taps)
        step.taps.push_back({tap.source * step.inner, static_cast<float>(tap.weight)});
      step.first_tap.push_back(std::ssize(step.taps));
    }
    const std::string name = planner.label("resize {} to {}", image.shape(), resized);
    image = step.output;
    planner.add_step(name, std::move(step));
  }
  planner.define(group.result(), image);
}

}  // namespace taper::cpu
