// How the GPU holds a tensor: in a buffer, or in a texture with four elements to a texel.
#pragma once

#include <compare>

#include "emit/delegates/vulkan/specs.h"
#include "graph/graph.h"

namespace taper::emit::vulkan {

/// The elements in a texel.
inline constexpr int64_t kLanes = 4;

struct GpuLayout {
  vk::Storage storage;
  vk::Packing packing;

  auto operator<=>(const GpuLayout&) const = default;
};

inline constexpr GpuLayout kBuffer = {vk::Storage::Buffer, vk::Packing::Width};
inline constexpr GpuLayout kImage = {vk::Storage::Texture3D, vk::Packing::Channels};

/// The layouts in which an operator works. Its operands and result all have the same one.
enum class Accepts : uint8_t {
  Buffer,
  Image,
  WidthPacked,
  /// Any that leaves no lane of a texel unused. The operator could fill those with NaN, which a
  /// later matmul would spread.
  FullTexels,
  Any,
};

/// Whether the layout can hold the tensor at its largest. Textures are used only for floats.
bool fits(const TensorType& type, GpuLayout layout, const Specs& specs);

/// The layout for a call on tensors of these types, the result's first. Where the operator leaves
/// a choice, the specs decide. Otherwise an image stays in the texture that it is `already` in,
/// and all else goes in buffers.
GpuLayout choose_layout(Accepts accepts, const std::vector<TensorType>& types, GpuLayout already,
                        const Specs& specs);

}  // namespace taper::emit::vulkan
