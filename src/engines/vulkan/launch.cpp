#include "engines/vulkan/launch.h"

#include <bit>
#include <cstddef>

#include "base/integers.h"
#include "base/loop_nest.h"
#include "engines/vulkan/storage.h"

namespace taper::vulkan {
namespace {

static_assert(sizeof(Operand) % sizeof(ivec4) == 0 && sizeof(Divisor) == sizeof(ivec4) &&
              offsetof(Parameters, loops) % sizeof(ivec4) == 0);

Layout outer_part(const Layout& layout, const Dims& shape) {
  const auto first = [&](const Dims& dims) {
    return Dims(dims.begin(), dims.begin() + std::ssize(shape));
  };
  return Layout{first(layout.shape), first(layout.strides)}.expand(shape);
}

void describe_inner_axes(const Layout& layout, int64_t outer_rank, Operand& operand) {
  const Dims strides = layout.expand(layout.shape).strides;
  operand.offset = static_cast<int>(layout.offset);
  for (int64_t k = 0; k < layout.rank() - outer_rank; ++k)
    (k == 0 ? operand.step : operand.inner.at(k - 1)) = static_cast<int>(strides.end()[-1 - k]);
}

void derive_divisors(Parameters& parameters) {
  parameters.by_rows = divisor_of(parameters.rows);
  parameters.by_column_quads = divisor_of(ceil_div(parameters.columns, 4));
  parameters.by_channels = divisor_of(parameters.image[3]);
  std::ranges::transform(std::span(parameters.positions).first(3), parameters.by_positions,
                         divisor_of);
}

}  // namespace

// As in Granlund and Montgomery: the multiplier is 2^(31 + shift) / size, rounded up. That adds
// less than 2^-shift to a quotient, which is at least 1 / size away from the next integer.
Divisor divisor_of(int64_t size) {
  const uint64_t divisor = std::max<int64_t>(size, 1);
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  const uint64_t multiplier = ((uint64_t{1} << (31 + shift)) + divisor - 1) / divisor;
  return {static_cast<int>(divisor), static_cast<int>(multiplier), shift, 0};
}

void Launch::use(DType dtype) {
  if (dtype == DType::Int64 && !kernel.shader.ends_with("64")) kernel.shader += "64";
}

Dispatch to_dispatch(Launch launch, std::span<const Buffer> buffers) {
  const int64_t count = launch.count();
  const Dims shape(launch.output.shape().begin(),
                   launch.output.shape().begin() + launch.outer_rank);
  Dispatch dispatch{
      nullptr, std::move(launch.kernel), launch.parameters, {}, std::move(launch.failure)};
  Parameters& parameters = dispatch.parameters;
  parameters.count = static_cast<int>(count);
  if (parameters.groups == 0) parameters.groups = static_cast<int>(ceil_div(count, kThreads));
  derive_divisors(parameters);

  std::vector<Layout> layouts;
  std::vector<Operand*> operands;
  const auto add = [&](int64_t number, const Layout& layout, int64_t limit) {
    Operand& operand = parameters.operands[number];
    operand.limit = static_cast<int>(limit);
    describe_inner_axes(layout, launch.outer_rank, operand);
    layouts.push_back(outer_part(layout, shape));
    operands.push_back(&operand);
  };
  launch.inputs.insert(launch.inputs.begin(), launch.output);
  int64_t& in_quads = dispatch.kernel.choices["kInQuads"];
  for (int64_t k = 0; const Place& place : launch.inputs) {
    dispatch.buffers.push_back(place.buffer);
    if (place.layout.rank() > launch.outer_rank && is_in_quads(place.layout)) in_quads |= 1 << k;
    add(k++, place.layout, (buffers[place.buffer].bytes / stored_size(place.dtype)) - 1);
  }
  for (int64_t k = kFirstCounter; const Counter& counter : launch.counters)
    add(k++, counter.layout, counter.limit);

  int64_t& loops = dispatch.kernel.choices["kLoops"];
  const LoopNest nest(layouts);
  for (auto loop = nest.loops().rbegin(); loop != nest.loops().rend() && loop->count > 1;
       ++loop, ++loops) {
    parameters.loops[loops] = divisor_of(loop->count);
    for (size_t k = 0; k < operands.size(); ++k)
      operands[k]->outer[loops / 4][loops % 4] = static_cast<int>(loop->strides[k]);
  }
  return dispatch;
}

bool is_in_quads(const Layout& layout) {
  for (int64_t axis = 0; axis + 1 < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] % 4 != 0) return false;
  }
  return layout.strides.back() == 1 && layout.shape.back() % 4 == 0 && layout.offset % 4 == 0;
}

Layout with_unit_axes(Layout layout, int64_t axis, int64_t count) {
  for (int64_t k = 0; k < count; ++k) {
    layout.shape.insert(layout.shape.begin() + axis, 1);
    layout.strides.insert(layout.strides.begin() + axis, 0);
  }
  return layout;
}

}  // namespace taper::vulkan
