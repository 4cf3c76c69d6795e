#include "measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/cores.h"
#include "base/elements.h"
#include "base/statistics.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/vulkan_engine.h"

namespace taper::benchmark {
namespace {

using Json = nlohmann::ordered_json;

/// PyTorch's and ncnn's float16 results are off by up to 3e-3 on these networks.
constexpr double kHalfTolerance = 1e-2;

void append(const Json& result, const Settings& settings) {
  if (settings.json.empty()) return;
  std::ofstream file(settings.json, std::ios::app);
  file << result.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n' << std::flush;
  if (!file) fail_with_errno("write", settings.json.string());
}

Program program_of(Method method) {
  return Program(std::make_shared<Model>(Model{{std::move(method)}}));
}

std::vector<TensorView> views_of(const Call& call) {
  return {call.inputs.begin(), call.inputs.end()};
}

/// The CPU engine's first output for each call.
std::vector<Tensor> expected_results(const Workload& workload) {
  Method method = workload.method;
  // With this note the CPU engine would round activations to 8 or 16 bits.
  method.interface.quantization.reset();
  Session session(program_of(std::move(method)), {.device = "cpu"});
  std::vector<Tensor> results;
  results.reserve(workload.calls.size());
  for (const Call& call : workload.calls) results.push_back(session.run(views_of(call))[0]);
  return results;
}

/// Relative L2. A NaN makes it infinite.
double relative_error(const Tensor& actual, const Tensor& expected) {
  require(actual.shape() == expected.shape(), "a result has the wrong shape");
  const std::vector<double> got = widen<double>(actual);
  double difference = 0;
  double norm = 0;
  for (size_t k = 0; const double wanted : widen<double>(expected)) {
    difference += std::pow(got[k++] - wanted, 2);
    norm += wanted * wanted;
  }
  const double error = std::sqrt(difference / norm);
  return std::isnan(error) ? HUGE_VAL : error;
}

double milliseconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

/// In milliseconds. `outputs` gets the last call's.
Statistics time_calls(Session& session, std::span<const TensorView> inputs,
                      std::vector<Tensor>& outputs, const Settings& settings) {
  const auto round = [&] {
    std::vector<double> times;
    double spent = 0;
    do {
      spent += times.emplace_back(milliseconds_of([&] { session.run(inputs, outputs); }));
    } while (std::ssize(times) < settings.calls && spent < 1e3 * settings.seconds);
    return times;
  };
  round();  // It brings the clocks up.
  return statistics_of(round());
}

Json json_of(const Statistics& times) {
  return {{"median", times.median}, {"min", times.min}, {"p90", times.p90}, {"calls", times.count}};
}

/// Dispatches with one name are added up, since a model repeats its layers.
Json report_slowest(const std::vector<Session::KernelTime>& profile) {
  constexpr size_t kPrinted = 5;
  struct Total {
    std::string kernel;
    int64_t count = 0;
    double microseconds = 0;
  };
  std::vector<Total> totals;
  for (const Session::KernelTime& row : profile) {
    auto total = std::ranges::find(totals, row.kernel, &Total::kernel);
    if (total == totals.end()) total = totals.insert(total, {row.kernel});
    ++total->count;
    total->microseconds += 1e3 * row.milliseconds;
  }
  std::ranges::sort(totals, std::greater(), &Total::microseconds);
  Json rows = Json::array();
  for (const Total& total : totals) {
    if (rows.size() < kPrinted)
      fmt::print("  {:10.1f} us in {:3} of {}\n", total.microseconds, total.count, total.kernel);
    rows.push_back({{"kernel", total.kernel}, {"count", total.count}, {"us", total.microseconds}});
  }
  return rows;
}

}  // namespace

void report_gpu(const Settings& settings) {
  const std::vector<vulkan::Traits> gpus = vulkan::list_gpus();
  if (gpus.empty()) fail(ErrorKind::Device, "there is no usable Vulkan device");
  const vulkan::Traits& gpu = gpus[0];
  fmt::print("{}\n", describe(gpu));
  append({{"card", gpu.name},
          {"driver", gpu.driver},
          {"is_software", gpu.is_software},
          {"uses_matrices",
           gpu.matrix_unit && !vulkan::embedded_shader(vulkan::kCooperativeGemm).empty()},
          {"description", describe(gpu)}},
         settings);
}

bool check_and_time(const Workload& workload, const Settings& settings) {
  const Program program = program_of(workload.method);
  const std::vector<Tensor> expected = expected_results(workload);
  bool are_all_right = true;
  for (const auto& [precision, label] : kPrecisions) {
    const double tolerance = precision == Precision::Float16 ? kHalfTolerance : workload.tolerance;
    std::optional<Session> session;
    const SessionOptions options{.device = settings.device, .precision = precision};
    const double load = milliseconds_of([&] { session.emplace(program, options); });
    for (size_t k = 0; k < workload.calls.size(); ++k) {
      const Call& call = workload.calls[k];
      const std::vector<TensorView> inputs = views_of(call);
      std::vector<Tensor> outputs;
      const double first = milliseconds_of([&] { session->run(inputs, outputs); });
      if (call.name.empty()) continue;

      const double first_error = relative_error(outputs[0], expected[k]);
      const Statistics times = time_calls(*session, inputs, outputs, settings);
      const double error = std::max(first_error, relative_error(outputs[0], expected[k]));
      const bool is_right = error <= tolerance;
      are_all_right &= is_right;
      fmt::print("{:<12} {}  median {:.3f} ms, min {:.3f} ms, load {:.0f} ms, error {:.1e}{}\n",
                 call.name, label, times.median, times.min, load, error, is_right ? "" : ": WRONG");

      // A driver without timestamps cannot profile, and its times still count.
      std::vector<Session::KernelTime> profile;
      Json profile_error;
      try {
        profile = session->profile(inputs);
      } catch (const Error& failure) {
        profile_error = failure.what();
        fmt::print("  no profile: {}\n", failure.what());
      }
      append({{"call", call.name},
              {"device", settings.device},
              {"precision", label},
              {"input_shape", call.inputs[0].shape()},
              {"is_right", is_right},
              {"error", error},
              {"tolerance", tolerance},
              {"ms", json_of(times)},
              {"load_ms", load},
              {"first_call_ms", first},
              {"nodes", session->node_counts()},
              {"profile_error", profile_error},
              {"dispatches", report_slowest(profile)}},
             settings);
      if (!settings.lists_dispatches) continue;
      fmt::print("  in order:\n");
      for (const Session::KernelTime& row : profile)
        fmt::print("  {:10.1f} us  {}\n", 1e3 * row.milliseconds, row.kernel);
    }
  }
  return are_all_right;
}

void time_threads(const Workload& workload, const Settings& settings) {
  const Program program = program_of(workload.method);
  const int cores = available_cores();
  for (int power = 1; power < 2 * cores; power *= 2) {
    const int threads = std::min(power, cores);
    Session session(program, {.device = "cpu", .threads = threads});
    for (const Call& call : workload.calls) {
      std::vector<Tensor> outputs;
      const Statistics times = time_calls(session, views_of(call), outputs, settings);
      fmt::print("{:<12} cpu, threads {:<3}  median {:.3f} ms, min {:.3f} ms\n", call.name, threads,
                 times.median, times.min);
      append({{"call", call.name}, {"device", "cpu"}, {"threads", threads}, {"ms", json_of(times)}},
             settings);
    }
  }
}

}  // namespace taper::benchmark
