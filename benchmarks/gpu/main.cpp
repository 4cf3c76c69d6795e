// Times the Vulkan engine from host input to host output. It needs no files, so it can be copied to
// any machine with a GPU.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>

#include "base/elements.h"
#include "engines/vulkan/adapt.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/support.h"
#include "graph/model.h"
#include "networks.h"
#include "passes/optimize.h"
#include "taper/runtime.h"

namespace taper::benchmark {
namespace {

struct Flags {
  std::vector<std::string> networks = network_names();
  std::string device = "vulkan";
  int calls = 200;
  bool only_plans = false;
  bool lists_dispatches = false;
};

constexpr std::array kPrecisions = {std::pair(Precision::Float32, "fp32"),
                                    std::pair(Precision::Float16, "fp16")};

/// What the engine would plan for an H100.
void print_plans(const std::string& name, const Network& network, const Flags& flags) {
  const vulkan::Traits traits{.largest_buffer = INT32_MAX,
                              .shared_bytes = 49152,
                              .compute_units = 132,
                              .maps_device_memory = true,
                              .matrix_unit = vulkan::MatrixUnit{16, 16, 16, 32}};
  const Graph graph = vulkan::adapt(optimize(network.graph), traits);
  for (const auto& [precision, label] : kPrecisions) {
    const vulkan::Plan plan = vulkan::make_plan(graph, traits, {.precision = precision});
    fmt::print("{:<13}{}  {:3} dispatches in {:3} levels\n", name, label, plan.dispatches.size(),
               plan.dispatches.back().level + 1);
    if (!flags.lists_dispatches) continue;
    for (const vulkan::Dispatch& dispatch : plan.dispatches) {
      const auto& choices = dispatch.kernel.choices;
      const std::string tile =
          choices.contains("kTileRows")
              ? fmt::format(" {}x{}", choices.at("kTileRows"), choices.at("kTileColumns"))
              : "";
      fmt::print("  {:3} {:5} groups of {}{}: {}\n", dispatch.level, dispatch.parameters.groups,
                 dispatch.kernel.shader, tile, dispatch.info->name);
    }
  }
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = widen<double>(actual);
  double difference = 0;
  double norm = 0;
  for (size_t k = 0; const double wanted : widen<double>(expected)) {
    difference += std::pow(got[k++] - wanted, 2);
    norm += wanted * wanted;
  }
  return std::sqrt(difference / norm);
}

double milliseconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void print_times(const std::string& name, const Network& network, const Flags& flags) {
  Interface interface;
  interface.parameters = {{"input"}};
  const Program program(std::make_shared<Model>(Model{{{"forward", interface, network.graph}}}));
  const std::array<TensorView, 1> inputs = {network.input};
  const Tensor expected = Session(program, {.device = "cpu"}).run(inputs)[0];
  for (const auto& [precision, label] : kPrecisions) {
    std::optional<Session> session;
    const SessionOptions options{.device = flags.device, .precision = precision};
    const double load = milliseconds_of([&] { session.emplace(program, options); });
    std::vector<Tensor> outputs;
    std::vector<double> times(flags.calls);
    // The first round brings the GPU's clocks up.
    for (int round = 0; round < 2; ++round) {
      for (double& time : times) time = milliseconds_of([&] { session->run(inputs, outputs); });
    }
    std::ranges::sort(times);
    fmt::print("{:<13}{}  median {:.3f} ms, min {:.3f} ms, load {:.0f} ms, error {:.1e}\n", name,
               label, times[times.size() / 2], times[0], load,
               relative_error(outputs[0], expected));
    if (!flags.lists_dispatches) continue;
    for (const Session::KernelTime& row : session->profile(inputs))
      fmt::print("  {:8.1f} us  {}\n", 1e3 * row.milliseconds, row.kernel);
  }
}

int run(int argc, char** argv) {
  Flags flags;
  CLI::App app(
      "Times well-known networks on a GPU. The error is relative L2, against the CPU engine.");
  app.add_option("NETWORK", flags.networks)->check(CLI::IsMember(network_names()));
  app.add_option("--device", flags.device, "Default: vulkan");
  app.add_option("--calls", flags.calls, "Default: 200")->check(CLI::PositiveNumber);
  app.add_flag("--plan", flags.only_plans, "Run nothing, and count the dispatches for an H100");
  app.add_flag("--dispatches", flags.lists_dispatches, "List each dispatch");
  CLI11_PARSE(app, argc, argv);

  for (const DeviceInfo& device : flags.only_plans ? std::vector<DeviceInfo>() : devices())
    fmt::print("{:<13}{}\n", device.name, device.description);
  for (const std::string& name : flags.networks)
    (flags.only_plans ? print_plans : print_times)(name, make_network(name), flags);
  return 0;
}

}  // namespace
}  // namespace taper::benchmark

int main(int argc, char** argv) {
  try {
    return taper::benchmark::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
