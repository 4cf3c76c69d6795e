#include "tools/bench/results/results.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/check.h"
#include "base/statistics.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

using Type = Json::value_t;

/// What a file that lists no repetitions is taken to have had: the fewest that IREE makes.
constexpr int64_t kAssumedRepetitions = 3;

/// Null if any step of the way is absent.
const Json& find(const Json& json, std::initializer_list<const char*> keys) {
  static const Json absent;
  const Json* found = &json;
  for (const char* key : keys) found = found->contains(key) ? &found->at(key) : &absent;
  return *found;
}

std::string text_or(const Json& json, std::string_view otherwise) {
  return json.is_string() ? json.get<std::string>() : std::string(otherwise);
}

/// Figures are compared as ratios, and their squares must not overflow.
double amount_of(const Json& number) {
  require(number >= 0, "the figure {} is negative", number.dump());
  require(number < 1e100, "the figure {} is too large", number.dump());
  return number;
}

std::optional<Figure> exact(const Json& number) {
  return number.is_number() ? std::optional(Figure{amount_of(number)}) : std::nullopt;
}

/// Converts a time from the given unit, which is nanoseconds if it is absent.
double milliseconds_of(const Json& time, const Json& unit) {
  const std::map<std::string, double> scales = {{"ns", 1e-6}, {"us", 1e-3}, {"ms", 1}, {"s", 1e3}};
  const auto scale = scales.find(text_or(unit, "ns"));
  require(scale != scales.end(), "the unit {} is unknown", unit.dump());
  return amount_of(time) * scale->second;
}

/// `path` leads to the time in a row of the raw data.
std::optional<Figure> time_figure(const Json& time, const Json& rows,
                                  std::initializer_list<const char*> path) {
  if (!find(time, {"mean"}).is_number()) return std::nullopt;
  const Json& unit = find(time, {"unit"});
  Figure figure{milliseconds_of(time.at("mean"), unit), 0, 1};
  if (!find(time, {"stddev"}).is_number()) return figure;
  figure.deviation = milliseconds_of(time.at("stddev"), unit);
  for (const Json& row : rows) {
    if (find(row, {"run_type"}) == "iteration" && find(row, path).is_number())
      figure.samples.push_back(milliseconds_of(find(row, path), find(row, {"time_unit"})));
  }
  figure.count = figure.samples.empty() ? kAssumedRepetitions : std::ssize(figure.samples);
  // The summary has the last word, should the rows be of something else.
  if (std::abs(statistics_of(figure.samples).mean - figure.mean) > 0.005 * figure.mean)
    figure.samples.clear();
  return figure;
}

Result identity_of(const Json& benchmark, const std::string& owner) {
  const Json& info = member(benchmark, "info", Type::object, owner);
  const std::string name = member(info, "name", Type::string, "the info of " + owner);
  const Json& machine = find(info, {"device_info"});
  const Json& cores = find(machine, {"cores"});
  return {.id = member(info, "run_config_id", Type::string, "the info of " + owner),
          .name = name,
          .model = text_or(find(info, {"model_name"}), name),
          .machine = text_or(find(machine, {"model"}), "unknown") +
                     (cores.is_number() ? fmt::format(", {} cores", cores.dump()) : "")};
}

Result result_of(const Json& benchmark, const std::string& owner) {
  Result result = identity_of(benchmark, owner);
  const Json& metrics = member(benchmark, "metrics", Type::object, owner);
  member(member(metrics, "real_time", Type::object, owner), "mean", Type::number_float,
         "the real_time of " + owner);
  const Json& rows = find(metrics, {"raw_data", "benchmarks"});
  result.figures = {time_figure(metrics.at("real_time"), rows, {"real_time"}),
                    time_figure(find(metrics, {"load_time"}), rows, {"report", "load_ms"}),
                    exact(find(metrics, {"host_memory", "peak"})),
                    exact(find(metrics, {"compilation_time_ms"})),
                    exact(find(metrics, {"file_bytes"}))};
  // Compile time varies, and is measured once.
  if (auto& compiling = result.figures[static_cast<size_t>(Metric::Compile)]) compiling->count = 1;
  return result;
}

void require_layout(const Json& results) {
  require(!results.contains("compilation_statistics") || results.contains("benchmarks"),
          "it holds compilation statistics, and has no 'benchmarks'");
  require(results.contains("commit"), "it has no 'commit', so it is not a file of results");
  member(results, "benchmarks", Type::array, "the file");
}

}  // namespace

std::string figure_text(Metric metric, double value) {
  if (metric == Metric::Memory || metric == Metric::Size)
    return text::byte_text(std::llround(value));
  const auto [scale, unit] = value < 0.9995  ? std::pair(1e3, "µs")
                             : value < 999.5 ? std::pair(1.0, "ms")
                                             : std::pair(1e-3, "s");
  const double scaled = value * scale;
  return fmt::format("{:.{}f} {}", scaled, scaled < 9.995 ? 2 : scaled < 99.95 ? 1 : 0, unit);
}

Results parse_results(const Json& json) {
  require_layout(json);
  Results results{.commit = text_or(json.at("commit"), json.at("commit").dump())};
  if (const Json& time = find(json, {"commit_time"}); time.is_number()) results.commit_time = time;
  for (const Json& benchmark : json.at("benchmarks"))
    results.entries.push_back(
        result_of(benchmark, fmt::format("benchmark {}", results.entries.size())));
  for (const Json& failure : find(json, {"failures"})) {
    results.entries.push_back(identity_of(failure, "a failure"));
    results.entries.back().failure = text_or(find(failure, {"message"}), "");
  }
  return results;
}

Results read_results(const std::filesystem::path& path) {
  const Json json = read_json_object(path);
  try {
    return parse_results(json);
  } catch (const Error& error) {
    throw with_context(error, path.native());
  }
}

Merged merge_results(const std::vector<std::string>& paths) {
  Merged merged;
  std::map<std::string, std::string> first_files;
  for (const std::string& path : paths) {
    Json results = read_json_object(path);
    try {
      require_layout(results);
    } catch (const Error& error) {
      throw with_context(error, path);
    }
    for (const Json& benchmark : results["benchmarks"]) {
      const Json& id = find(benchmark, {"info", "run_config_id"});
      if (id.is_null()) continue;
      if (const auto [first, is_new] = first_files.emplace(id.dump(), path); !is_new) {
        merged.warnings.push_back(text::printable(
            fmt::format("{}: the id {} ({}) is repeated from {}", path, text_or(id, id.dump()),
                        text_or(find(benchmark, {"info", "name"}), "no name"), first->second)));
      }
    }
    if (merged.results.is_null()) {
      merged.results = std::move(results);
      continue;
    }
    require(results["commit"] == merged.results["commit"],
            "{}: it is of commit {}, and {} is of {}", path, results["commit"].dump(), paths[0],
            merged.results["commit"].dump());
    for (const char* key : {"benchmarks", "failures"}) {
      const Json& so_far = find(merged.results, {key});
      if (!find(results, {key}).is_array() || !(so_far.is_array() || so_far.is_null())) continue;
      for (Json& item : results[key]) merged.results[key].push_back(std::move(item));
    }
  }
  return merged;
}

}  // namespace taper::bench
