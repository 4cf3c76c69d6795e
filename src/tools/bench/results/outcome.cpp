#include "tools/bench/results/outcome.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "taper/runtime.h"

namespace taper::bench {
namespace {

/// Empty unless every repetition has the number.
std::vector<double> samples_of(const Outcome& outcome, const char* key) {
  std::vector<double> samples;
  for (const Json& report : outcome.repetitions) {
    const Json value = report.value(key, Json());
    if (!value.is_number()) return {};
    samples.push_back(value);
  }
  return samples;
}

Json time_json(const std::vector<double>& milliseconds) {
  const Statistics times = statistics_of(milliseconds);
  const auto nanoseconds = [&](double time) {
    return times.count > 0 ? Json(std::llround(time * 1e6)) : Json();
  };
  return {{"mean", nanoseconds(times.mean)},
          {"median", nanoseconds(times.median)},
          {"stddev", nanoseconds(times.deviation)},
          {"unit", "ns"}};
}

/// Null stands for what is not measured.
Json memory_json(const std::vector<double>& peak_mib) {
  const Json peak =
      peak_mib.empty() ? Json() : Json(std::llround(statistics_of(peak_mib).median * (1 << 20)));
  return {{"peak", peak},
          {"allocated", nullptr},
          {"freed", nullptr},
          {"live", nullptr},
          {"unit", "bytes"}};
}

/// A row for each repetition, as Google Benchmark has, with all else that the command printed.
Json raw_json(const Outcome& outcome, const Json& context) {
  Json rows = Json::array();
  for (const Json& report : outcome.repetitions) {
    rows.push_back({{"name", outcome.entry.name()},
                    {"run_type", "iteration"},
                    {"repetitions", outcome.repetitions.size()},
                    {"repetition_index", rows.size()},
                    {"iterations", report.value("passes", Json())},
                    {"real_time", report.at("median_ms")},
                    {"cpu_time", report.value("cpu_ms", Json())},
                    {"time_unit", "ms"},
                    {"report", report}});
  }
  return {{"context", context}, {"benchmarks", std::move(rows)}};
}

Json info_json(const Entry& entry, Json machine) {
  machine["device_name"] = entry.device.name;
  return {{"name", entry.name()},
          {"model_name", entry.module.model.name},
          {"model_tags", entry.module.model.tags},
          {"model_source", "ModelSourceType.TAPER_SOURCE"},
          {"bench_mode", entry.run.labels()},
          {"compile_tags", entry.module.compile.labels()},
          {"runner", entry.run.command.empty() ? "taper-" + entry.device.device : "command"},
          {"device_info", std::move(machine)},
          {"run_config_id", entry.id()}};
}

Json metrics_json(const Outcome& outcome, const Json& context) {
  Json metrics = {{"real_time", time_json(samples_of(outcome, "median_ms"))},
                  {"cpu_time", time_json(samples_of(outcome, "cpu_ms"))},
                  {"host_memory", memory_json(samples_of(outcome, "peak_mib"))},
                  {"device_memory", memory_json({})},
                  {"load_time", time_json(samples_of(outcome, "load_ms"))},
                  {"first_call_time", time_json(samples_of(outcome, "first_ms"))},
                  {"output_error", outcome.error}};
  metrics.update(outcome.build);
  metrics["raw_data"] = raw_json(outcome, context);
  return metrics;
}

/// With no number, `vulkan` is the first of its kind. Null if it is not listed.
Json description_of(const std::string& device, std::vector<DeviceInfo>& listed) {
  if (listed.empty()) listed = devices();
  const auto found = std::ranges::find_if(listed, [&](const DeviceInfo& info) {
    return info.name == device || info.name.starts_with(device + ":");
  });
  return found == listed.end() ? Json() : Json(found->description);
}

}  // namespace

Json results_json(std::vector<Outcome> outcomes, const Commit& commit) {
  std::ranges::sort(outcomes, {}, [](const Outcome& outcome) { return outcome.entry.name(); });
  const Json machine = describe_machine();
  const Json context = describe_context();
  std::vector<DeviceInfo> listed;
  Json benchmarks = Json::array();
  Json failures = Json::array();
  for (const Outcome& outcome : outcomes) {
    Json info = info_json(outcome.entry, machine);
    if (!outcome.failure.empty()) {
      failures.push_back({{"info", std::move(info)}, {"message", outcome.failure}});
      continue;
    }
    if (outcome.entry.device.device != "cpu")
      info["device_info"]["gpu_name"] = description_of(outcome.entry.device.device, listed);
    benchmarks.push_back({{"info", std::move(info)}, {"metrics", metrics_json(outcome, context)}});
  }
  Json results = {{"commit", commit.name}, {"benchmarks", std::move(benchmarks)}};
  if (commit.time) results["commit_time"] = *commit.time;
  if (!failures.empty()) results["failures"] = std::move(failures);
  return results;
}

}  // namespace taper::bench
