// Running a command to its end, or to a time limit.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "tools/bench/json_file.h"
#include "tools/bench/suite/suite.h"

namespace taper::bench {

using Deadline = std::chrono::steady_clock::time_point;

struct Finished {
  std::string output;
  double milliseconds = 0;

  /// The JSON object that the output ends with, from the start of a line. It is empty if there is
  /// none.
  Json report() const;
};

/// Runs `words` with no input. If the first is `own_name`, it is this very program, whatever has
/// become of its file. Throws unless the command succeeds in time, with the end of its messages.
/// Nothing that it started outlives it, and Ctrl-C ends it before it ends this process.
Finished execute(const Words& words, Deadline deadline, const std::string& own_name = {});

}  // namespace taper::bench
