// Where, when and at which commit a run is made.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tools/bench/json_file.h"

namespace taper::bench {

/// In the form of IREE's `device_info`, with no GPU.
Json describe_machine();

/// In the form of Google Benchmark's `context`.
Json describe_context();

struct Commit {
  std::string name;
  std::optional<int64_t> time = {};  ///< In seconds since 1970, if git knows it.
};

/// Asks git about the repository that holds a folder. `given` is kept as it is, and with none the
/// name is that of HEAD, or else "unknown".
Commit find_commit(const std::filesystem::path& folder, const std::string& given);

}  // namespace taper::bench
