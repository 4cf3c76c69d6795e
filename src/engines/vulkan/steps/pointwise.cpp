#include <numeric>

#include "engines/vulkan/steps/steps.h"

namespace taper::vulkan {

void plan_pointwise(Planner& planner, const Group& group) {
  const Formula& formula = group.formula;
  const NodeId root = group.result();
  const Dims shape = points_of(planner.graph(), root);
  const int64_t rank = std::ssize(shape);
  std::vector<NodeId> leaves(formula.leaves.size());
  std::ranges::transform(formula.leaves, leaves.begin(), &Formula::Leaf::id);
  const Dims order = leaves.empty() || planner.is_output(root) ? row_major_order(rank)
                                                               : planner.dominant_order(leaves);

  Launch launch{
      "", {"elementwise"}, rank, planner.allocate(planner.graph()[root].type.dtype, shape, order)};
  planner.define(root, launch.output);
  for (const NodeId id : group.nodes) launch.name.append(planner.graph()[id].op.name()) += ' ';
  launch.name += to_string(launch.output.shape());
  for (const Formula::Leaf& leaf : formula.leaves) {
    Place place = planner.place(leaf.id);
    const Dims strides = place.layout.expand(place.shape()).strides;
    place.layout.offset -=
        std::inner_product(strides.begin(), strides.end(), leaf.start.begin(), int64_t{0});
    launch.inputs.push_back(std::move(place));
  }
  for (const Formula::Range& range : formula.ranges) {
    Layout position{launch.output.shape(), Dims(rank), -range.start};
    position.strides[range.axis] = 1;
    launch.counters.push_back({std::move(position), range.length - 1});
  }
  formula.apply_to(launch);
  planner.add(std::move(launch));
}

}  // namespace taper::vulkan
