// Reading files of results, ours or IREE's.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/json_file.h"

namespace taper::bench {

/// A metric over the repetitions. Times are in milliseconds, and sizes in bytes.
struct Figure {
  double mean = 0;
  double deviation = 0;
  /// How many repetitions there were, or 0 if the figure does not vary by chance.
  int64_t count = 0;
  /// Each repetition's own, if the file has those.
  std::vector<double> samples = {};
};

enum class Metric : uint8_t { Latency, Load, Memory, Compile, Size };
inline constexpr std::array kMetricNames = {"latency", "load", "memory", "compile", "size"};

/// A value with its unit.
std::string figure_text(Metric metric, double value);

struct Result {
  std::string id;
  std::string name;
  std::string model;
  std::string machine;
  std::optional<std::string> failure = {};
  std::array<std::optional<Figure>, kMetricNames.size()> figures = {};

  const std::optional<Figure>& operator[](Metric metric) const {
    return figures.at(static_cast<size_t>(metric));
  }
};

struct Results {
  std::string commit;
  std::optional<double> commit_time = {};
  /// Entries that failed come last.
  std::vector<Result> entries = {};
};

Results parse_results(const Json& json);
/// Errors name the file.
Results read_results(const std::filesystem::path& path);

struct Merged {
  Json results;
  std::vector<std::string> warnings;
};

/// Appends the benchmarks and failures of the others to the first file's, and changes nothing else.
Merged merge_results(const std::vector<std::string>& paths);

}  // namespace taper::bench
