#include "runtime/devices.h"

#include <algorithm>
#include <charconv>

#include "base/check.h"
#include "base/thread_pool.h"
#include "engines/cpu/cpu_engine.h"
#include "engines/opaque/custom_engine.h"
#include "engines/openvino/openvino_engine.h"
#include "engines/reference/reference_engine.h"
#include "engines/vulkan/vulkan_engine.h"
#include "graph/model.h"
#include "openvino/api/core.h"
#include "runtime/prepared_program.h"

namespace taper {
namespace {

constexpr std::string_view kVulkan = "vulkan";
constexpr std::string_view kOpenvino = "openvino";
constexpr int kMaxThreads = 1024;
constexpr bool kHasVulkan = TAPER_WITH_VULKAN != 0;
constexpr bool kHasOpenvino = TAPER_WITH_OPENVINO != 0;

/// What `list` gives, or none where there is no driver.
template <typename Item>
std::vector<Item> unless_driverless(std::vector<Item> (&list)()) {
  try {
    return list();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Device) throw;
    return {};
  }
}

std::vector<vulkan::Traits> gpus() {
  if constexpr (kHasVulkan) return unless_driverless(vulkan::list_gpus);
  return {};
}

/// The N of "vulkan:N", where "vulkan" is the first.
std::optional<int64_t> gpu_index(std::string_view device) {
  if (!kHasVulkan) return std::nullopt;
  if (device == kVulkan) return 0;
  if (!device.starts_with("vulkan:")) return std::nullopt;
  uint32_t index = 0;
  const char* end = device.data() + device.size();
  const auto [stop, error] = std::from_chars(device.data() + kVulkan.size() + 1, end, index);
  return error == std::errc() && stop == end ? std::optional<int64_t>(index) : std::nullopt;
}

/// None where it is not installed.
std::vector<DeviceInfo> openvino_devices() {
  std::vector<DeviceInfo> all;
  if constexpr (kHasOpenvino) {
    try {
      for (const auto& [name, description] : openvino::list_devices()) {
        all.push_back({fmt::format("{}:{}", kOpenvino, name),
                       fmt::format("{}, through OpenVINO {}", description, openvino::version())});
      }
    } catch (const Error&) {
      return {};
    }
  }
  return all;
}

/// For "openvino:NAME", where "openvino" is its CPU.
std::optional<openvino::Target> openvino_target(const SessionOptions& options) {
  const std::string& device = options.device;
  if (device != kOpenvino && !device.starts_with("openvino:")) return std::nullopt;
  if constexpr (kHasOpenvino) {
    return openvino::Target::from(
        {{"device", device.substr(std::min(device.size(), kOpenvino.size() + 1))},
         {"inference_precision", options.precision == Precision::Float32 ? "f32" : "f16"}});
  }
  return std::nullopt;
}

}  // namespace

const char* version() { return TAPER_VERSION; }

std::vector<DeviceInfo> devices() {
  const int cores = available_cores();
  std::vector<DeviceInfo> all = {
      {"cpu", fmt::format("{} core{}, {}", cores, cores == 1 ? "" : "s", cpu_instruction_set())}};
  if constexpr (kHasVulkan) {
    for (const vulkan::Traits& gpu : gpus())
      all.push_back(
          {all.size() == 1 ? std::string(kVulkan) : fmt::format("{}:{}", kVulkan, all.size() - 1),
           describe(gpu)});
  }
  std::ranges::copy(openvino_devices(), std::back_inserter(all));
  all.push_back({"reference", "plain kernels in double precision, for checking results"});
  return all;
}

std::vector<DeviceInfo> refused_devices() {
  std::vector<DeviceInfo> all;
  if constexpr (kHasVulkan) {
    const std::vector<vulkan::RefusedGpu> refused = unless_driverless(vulkan::list_refused_gpus);
    all.reserve(refused.size());
    for (const auto& [name, reason] : refused) all.push_back({name, reason});
  }
  return all;
}

SessionOptions with_defaults(SessionOptions options, const Model& model) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorKind::InvalidArgument, "the number of threads is {}, and the limit is {}",
         options.threads, kMaxThreads);
  }
  if (options.loop_limit <= 0)
    fail(ErrorKind::InvalidArgument, "the loop limit is {}, and must be positive",
         options.loop_limit);
  if (options.threads == 0) options.threads = available_cores();
  if (options.device.empty()) {
    const bool has_gpu =
        model.is_for_gpu && !std::ranges::all_of(gpus(), &vulkan::Traits::is_software);
    options.device = has_gpu ? kVulkan : "cpu";
  }
  return options;
}

EngineFactory engine_factory(const Program& program, const SessionOptions& options) {
  const std::string& device = options.device;
  const std::optional<int64_t> gpu = gpu_index(device);
  const std::optional<openvino::Target> target = openvino_target(options);
  if (!gpu && !target && device != "cpu" && device != "reference") {
    throw Error(ErrorKind::Device, fmt::format("there is no device '{}'", device), "",
                fmt::format("this build has: cpu, reference{}{}", kHasVulkan ? ", vulkan[:N]" : "",
                            kHasOpenvino ? ", openvino[:NAME]" : ""));
  }
  if (device == "reference" && options.precision != Precision::Float32) {
    throw Error(ErrorKind::Unsupported, "the device 'reference' does not compute in fp16", "",
                "every other device does");
  }
  const bool needs_openvino = target || program.model().has_opaque_parts;
  if (needs_openvino && !kHasOpenvino)
    unsupported("the program has an OpenVINO payload, and this build has no OpenVINO engine");

  const auto pool = device != "reference" ? std::make_shared<ThreadPool>(options.threads) : nullptr;
  return [=, weights = program.prepared().cpu_weights(),
          activation_bits = program.model().activation_bits()] {
    Engines engines;
    if constexpr (kHasVulkan) {
      if (gpu)
        engines.push_back(make_vulkan_engine({{*gpu, options.cache_folder}, options.precision}));
    }
    if (pool != nullptr)
      engines.push_back(make_cpu_engine(pool, weights, options.precision, activation_bits));
    if constexpr (kHasOpenvino) {
      if (needs_openvino) {
        engines.insert(target ? engines.begin() : engines.end(),
                       make_openvino_engine(options.threads, target));
      }
    }
    engines.push_back(make_reference_engine());
    if (!options.operators.empty()) engines.push_back(make_custom_engine(options.operators));
    return engines;
  };
}

}  // namespace taper
