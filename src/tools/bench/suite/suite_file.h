#pragma once

#include <filesystem>

#include "tools/bench/suite/suite.h"

namespace taper::bench {

inline constexpr int64_t kMostRepetitions = 1000;
inline constexpr int64_t kMostShards = 1000;
inline constexpr double kMostSeconds = 86400;

/// Reads a suite's TOML file. Paths in the result are relative to the working folder. No file that
/// the suite names is opened.
Suite read_suite(const std::filesystem::path& path);

}  // namespace taper::bench
