#include <fmt/core.h>

#include <bit>

#include "base/elements.h"
#include "engines/vulkan/steps/steps.h"
#include "graph/resampling.h"

namespace taper::vulkan {
namespace {

/// As shaders/resize.comp reads it.
Tensor tap_table(const std::vector<std::vector<Tap>>& positions) {
  std::vector<int64_t> words(positions.size() + 1);
  for (size_t k = 0; k < positions.size(); ++k) {
    words[k] = std::ssize(words);
    for (const Tap& tap : positions[k])
      words.insert(words.end(),
                   {tap.source, std::bit_cast<int32_t>(static_cast<float>(tap.weight))});
  }
  words[positions.size()] = std::ssize(words);
  return narrow(words, DType::Int32, {std::ssize(words)});
}

}  // namespace

void plan(Planner& planner, const prim::Resize& op, const Group& group) {
  const NodeId id = group.result();
  const Place image = planner.place(planner.graph()[id].operands[0]);
  const int64_t rank = image.layout.rank();
  const Place output =
      planner.result(id, planner.is_output(id) ? row_major_order(rank) : image.layout.order());
  Launch launch{fmt::format("resize {} to {}", to_string(image.shape()), to_string(output.shape())),
                {"resize"},
                rank,
                output};

  // The spatial axes move from the outer loops to the inner axes, which are always three.
  const Layout pixels = with_unit_axes(image.layout, 2, 3);
  launch.inputs.push_back(image.with(with_unit_axes(pixels, pixels.rank(), 1)));
  for (int64_t axis = rank - 1; axis >= rank - 3; --axis) {
    Layout position{Dims(rank, 1), Dims(rank)};
    std::vector<std::vector<Tap>> taps = {{{0, 1}}};
    if (axis >= 2) {
      taps = resize_taps(op, axis - 2, image.shape()[axis]);
      position.shape[axis] = std::ssize(taps);
      position.strides[axis] = 1;
    }
    launch.inputs.push_back(planner.table(tap_table(taps)).with(position));
  }
  planner.add(std::move(launch));
}

}  // namespace taper::vulkan
