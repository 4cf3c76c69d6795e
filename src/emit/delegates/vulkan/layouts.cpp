#include "emit/delegates/vulkan/layouts.h"

#include <algorithm>

#include "base/elements.h"
#include "base/integers.h"

namespace taper::emit::vulkan {
namespace {

constexpr int64_t kTextureRank = 4;
constexpr int64_t kBufferRank = 8;

/// Width, height, channels and batch, which is the order of the packing codes.
Shape innermost_first(const TensorType& type) {
  Shape sizes(type.shape.rbegin(), type.shape.rend());
  sizes.resize(kTextureRank, 1);
  return sizes;
}

bool fills_texels(const TensorType& type, vk::Packing packing) {
  const Size size = innermost_first(type)[static_cast<size_t>(packing)];
  return size.is_fixed() && size.value() % kLanes == 0;
}

GpuLayout preferred_layout(const TensorType& result, GpuLayout already, const Specs& specs) {
  if (specs.storage_override == vk::Storage::Buffer) return kBuffer;
  if (specs.storage_override || specs.packing_override)
    return {vk::Storage::Texture3D, specs.packing_override.value_or(vk::Packing::Width)};
  return result.rank() == kTextureRank ? already : kBuffer;
}

}  // namespace

bool fits(const TensorType& type, GpuLayout layout, const Specs& specs) {
  if (layout == kBuffer) {
    double elements = 1;
    for (const int64_t size : largest_dims(type.shape)) elements *= static_cast<double>(size);
    return type.rank() <= kBufferRank && elements <= static_cast<double>(specs.buffer_limit);
  }
  if (!is_float(type.dtype) || type.rank() == 0 || type.rank() > kTextureRank) return false;
  Dims texels = largest_dims(innermost_first(type));
  int64_t& packed = texels[static_cast<size_t>(layout.packing)];
  packed = ceil_div(packed, kLanes);
  const auto [width, height, depth] = specs.texture_limits;
  return texels[0] <= width && texels[1] <= height && texels[2] <= depth / texels[3];
}

GpuLayout choose_layout(Accepts accepts, const std::vector<TensorType>& types, GpuLayout already,
                        const Specs& specs) {
  if (accepts == Accepts::Image) return kImage;
  GpuLayout layout = preferred_layout(types[0], already, specs);
  if (accepts == Accepts::Buffer || layout == kBuffer) return kBuffer;
  if (accepts == Accepts::WidthPacked) {
    if (!specs.storage_override && !specs.packing_override) return kBuffer;
    layout.packing = vk::Packing::Width;
  }
  if (accepts == Accepts::FullTexels && !fills_texels(types[0], layout.packing)) return kBuffer;
  const auto has_room = [&](const TensorType& type) { return fits(type, layout, specs); };
  return std::ranges::all_of(types, has_room) ? layout : kBuffer;
}

}  // namespace taper::emit::vulkan
