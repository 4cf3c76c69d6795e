// The Vulkan backend's settings, which have the names that ExecuTorch gives them.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/pte.h"
#include "formats/vulkan.h"

namespace taper::emit::vulkan {

/// The smallest normal one. A GPU may take smaller ones for zero.
inline constexpr double kSmallestHalf = 0x1p-14;

/// For a number that guards against zero, such as the 1e-8 in `x / (y + 1e-8)`: one that stays so.
double above_zero_in_half(double guard);

struct Specs {
  bool downcast_64_bit = true;
  bool force_fp16 = false;
  bool require_dynamic_shapes = false;
  bool skip_bool_tensors = false;
  bool skip_memory_planning = false;
  std::optional<vk::Storage> storage_override;
  std::optional<vk::Packing> packing_override;
  /// In texels.
  std::array<int64_t, 3> texture_limits = {16384, 16384, 2048};
  /// In elements.
  int64_t buffer_limit = int64_t{128} << 20;
  /// The specs that were given, as a program stores them.
  std::vector<pte::CompileSpec> stored;

  /// The type of a tensor on its way to and from the host.
  DType staged(DType dtype) const;
  /// The type in which the GPU holds it.
  DType effective(DType dtype) const;
};

/// Throws on an unknown key or value.
Specs parse_specs(const std::map<std::string, std::string>& given);

}  // namespace taper::emit::vulkan
