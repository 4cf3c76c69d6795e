// Reads and amends the embedded SPIR-V modules, which are trusted to be valid.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace taper::vulkan {

/// The numbers of a shader's specialization constants, by their names in the source.
std::map<std::string, uint32_t> find_constant_ids(std::span<const uint32_t> code);

/// An execution mode of SPV_KHR_float_controls, and the capability that it needs.
struct FloatMode {
  uint32_t execution_mode;
  uint32_t capability;

  bool operator==(const FloatMode&) const = default;
};

/// Without these, a compiler may flush subnormals, assume that no value is infinite or NaN, and
/// round toward zero.
inline constexpr FloatMode kDenormPreserve{4459, 4464};
inline constexpr FloatMode kSignedZeroInfNanPreserve{4461, 4466};
inline constexpr FloatMode kRoundingModeRte{4462, 4467};

struct FloatControl {
  FloatMode mode;
  uint32_t bits;  ///< Of the floats that it governs.

  bool operator==(const FloatControl&) const = default;
};

/// A shader cannot declare these itself, since a device that lacks one would reject it.
std::vector<uint32_t> with_float_controls(std::span<const uint32_t> code,
                                          std::span<const FloatControl> controls);

}  // namespace taper::vulkan
