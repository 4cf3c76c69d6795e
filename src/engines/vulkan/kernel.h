#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace taper::vulkan {

/// A shader with values for its specialization constants, by name. Each kernel is one pipeline.
struct Kernel {
  std::string shader;
  std::map<std::string, int64_t> choices = {};

  auto operator<=>(const Kernel&) const = default;
};

inline constexpr std::string_view kCooperativeGemm = "cooperative_gemm";

/// The code of `shaders/<name>.comp`, or nothing if this build lacks it. A name that ends in "64"
/// is that shader with int64. The build generates this function.
std::span<const uint32_t> embedded_shader(std::string_view name);
/// All that this build has.
std::span<const std::string_view> embedded_shader_names();

}  // namespace taper::vulkan
