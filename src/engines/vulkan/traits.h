#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace taper::vulkan {

/// The float16 matmul that a subgroup computes at once, with float32 sums.
struct MatrixUnit {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k_size = 0;
  int64_t subgroup_size = 0;
};

/// Watchdogs of phones and boards fire after 500 ms. Their compute units should reach 20 GFLOP/s,
/// at which this takes 50.
inline constexpr int64_t kSubmissionFlopsPerUnit = 1'000'000'000;

/// All that a plan depends on. The defaults are those of a modest GPU.
struct Traits {
  std::string name = {};
  std::string driver = {};
  bool is_software = false;
  /// The most bytes that one operand can have.
  int64_t largest_buffer = int64_t{1} << 27;
  int64_t shared_bytes = 16384;
  /// The alignment of an operand or of parameters within a buffer.
  int64_t alignment = 256;
  /// Multiprocessors, or what the vendor has in their place.
  int64_t compute_units = 8;
  bool has_int64 = true;
  /// The host can write inputs straight into the device's own memory.
  bool maps_device_memory = false;
  std::optional<MatrixUnit> matrix_unit = {};
  /// The most bytes that one arena can have.
  int64_t largest_allocation = int64_t{1} << 30;
  /// The work that one submission can safely have.
  int64_t submission_flops = 8 * kSubmissionFlopsPerUnit;
  /// Conversions to float16 round to nearest, so shaders need not.
  bool converts_to_nearest = false;
};

/// The limit on one loop of a thread, which keeps all its loops together under 65,535 iterations.
/// There lavapipe silently ends them, and a GPU resets when a dispatch runs for seconds.
inline constexpr int64_t kLongestLoop = 16384;

}  // namespace taper::vulkan
