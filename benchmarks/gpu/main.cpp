// Checks and times the Vulkan engine from host input to host output. It needs no files, so it can
// be copied to any machine with a GPU.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/check.h"
#include "decoder.h"
#include "engines/vulkan/adapt.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/support.h"
#include "measure.h"
#include "networks.h"
#include "passes/optimize.h"

namespace taper::benchmark {
namespace {

/// A format follows it.
constexpr std::string_view kDecoder = "decoder_";

struct Flags {
  std::vector<std::string> models;
  Scale scale = Scale::Full;
  Settings settings;
  bool only_plans = false;
  bool only_names = false;
  bool only_gpu = false;
  bool times_threads = false;
};

std::vector<std::string> model_names() {
  std::vector<std::string> names = network_names();
  for (const char* format : {"int4", "int8"}) names.push_back(std::string(kDecoder) + format);
  return names;
}

std::vector<Workload> workloads_of(const std::string& name, Scale scale) {
  if (name.starts_with(kDecoder)) return make_decoder(name, name.substr(kDecoder.size()), scale);
  return {make_network(name, scale)};
}

/// What the engine would plan for an H100.
void print_plans(const std::string& name, const Flags& flags) {
  require(!name.starts_with(kDecoder), "--plan takes no decoder, whose sizes vary");
  const vulkan::Traits traits{.largest_buffer = INT32_MAX,
                              .shared_bytes = 49152,
                              .compute_units = 132,
                              .maps_device_memory = true,
                              .matrix_unit = vulkan::MatrixUnit{16, 16, 16, 32}};
  const Graph graph = vulkan::adapt(optimize(make_network(name, flags.scale).method.graph), traits);
  for (const auto& [precision, label] : kPrecisions) {
    const vulkan::Plan plan = vulkan::make_plan(graph, traits, {.precision = precision});
    fmt::print("{:<13}{}  {:3} dispatches in {:3} levels\n", name, label, plan.dispatches.size(),
               plan.dispatches.back().level + 1);
    if (!flags.settings.lists_dispatches) continue;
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

/// Returns whether every result is right.
bool check_and_time_all(const Flags& flags) {
  for (const DeviceInfo& device : devices()) {
    if (device.name == flags.settings.device) fmt::print("On {}\n", device.description);
  }
  bool are_all_right = true;
  for (const std::string& name : flags.models) {
    for (const Workload& workload : workloads_of(name, flags.scale))
      are_all_right &= check_and_time(workload, flags.settings);
  }
  return are_all_right;
}

int run(int argc, char** argv) {
  Flags flags;
  Settings& settings = flags.settings;
  CLI::App app(
      "Checks and times well-known models on a GPU. The error is relative L2, against the CPU "
      "engine, and the status is 1 if one is too large.");
  app.add_option("MODEL", flags.models, "Default: all")->check(CLI::IsMember(model_names()));
  app.add_option("--device", settings.device, "Default: vulkan");
  app.add_option("--calls", settings.calls, "The most to time. Default: 200")
      ->check(CLI::PositiveNumber);
  app.add_option("--seconds", settings.seconds, "The longest to time a call for. Default: 1")
      ->check(CLI::PositiveNumber);
  app.add_option("--json", settings.json, "Append each result to this file, as a line");
  app.add_flag_callback("--tiny", [&] { flags.scale = Scale::Tiny; }, "Shrink the models");
  app.add_flag("--dispatches", settings.lists_dispatches, "List each dispatch");
  CLI::App& instead = *app.add_option_group("Instead")->require_option(0, 1);
  instead.add_flag("--plan", flags.only_plans, "Count the networks' dispatches for an H100");
  instead.add_flag("--scaling", flags.times_threads, "Time the CPU engine, from one thread to all");
  instead.add_flag("--list", flags.only_names, "Name the models");
  instead.add_flag("--gpu", flags.only_gpu, "Describe the first GPU");
  CLI11_PARSE(app, argc, argv);
  if (flags.models.empty()) flags.models = flags.only_plans ? network_names() : model_names();

  if (flags.only_gpu) {
    report_gpu(settings);
  } else if (flags.only_names) {
    for (const std::string& name : flags.models) fmt::print("{}\n", name);
  } else if (flags.only_plans) {
    for (const std::string& name : flags.models) print_plans(name, flags);
  } else if (flags.times_threads) {
    for (const std::string& name : flags.models)
      time_threads(workloads_of(name, flags.scale)[0], settings);
  } else if (!check_and_time_all(flags)) {
    return 1;
  }
  return 0;
}

}  // namespace
}  // namespace taper::benchmark

int main(int argc, char** argv) {
  // What was printed then survives a crash in the driver.
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  try {
    return taper::benchmark::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
