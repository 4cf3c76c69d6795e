// Checks and times workloads. Each result is printed, and is also a line of JSON.
#pragma once

#include <array>
#include <filesystem>

#include "taper/runtime.h"
#include "workload.h"

namespace taper::benchmark {

inline constexpr std::array kPrecisions = {std::pair(Precision::Float32, "fp32"),
                                           std::pair(Precision::Float16, "fp16")};

struct Settings {
  std::string device = "vulkan";
  /// A round of timing ends after so many calls or seconds, but has at least one call.
  int calls = 200;
  double seconds = 1;
  bool lists_dispatches = false;
  /// Lines of JSON are appended to it as they come, so a crash loses none. It may be empty.
  std::filesystem::path json = {};
};

/// Describes the first GPU. Throws if there is none.
void report_gpu(const Settings& settings);

/// From host input to host output, in each precision. Returns whether all results are close to the
/// CPU engine's.
bool check_and_time(const Workload& workload, const Settings& settings);

/// Times the CPU engine on 1, 2, 4 and so on up to all cores.
void time_threads(const Workload& workload, const Settings& settings);

}  // namespace taper::benchmark
