#include "openvino/api/core.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>

#include "base/check.h"
#include "openvino/api/fork.h"
#include "openvino/api/handles.h"

namespace taper::openvino {
namespace {

using c::expect;
using c::ov;

/// The core is never freed, since the plugins' threads may outlive any destructor.
c::Core* make_core() {
  c::Core* made = nullptr;
  expect(ov().core_create(&made), "start");
  return made;
}

c::Core* core() {
  static c::Core* const shared = make_core();
  return shared;
}

std::vector<std::string> device_names() {
  c::Devices found{};
  expect(ov().core_get_available_devices(core(), &found), "list its devices");
  const Owned<c::Devices> owner(&found, ov().available_devices_free);
  return {found.names, found.names + found.count};
}

/// Nothing if the device is absent.
std::optional<std::string> property_of(const std::string& device, const char* key) {
  char* value = nullptr;
  if (ov().core_get_property(core(), device.c_str(), key, &value) != 0) return std::nullopt;
  const std::string text = Owned<const char>(value, ov().free).get();
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::optional<std::string> full_name_of(const std::string& device) {
  return property_of(device, "FULL_DEVICE_NAME");
}

/// Asked for f16, a CPU that has only bf16 would take that, and so lose three more bits.
std::string precision_for(const Target& target) {
  if (!target.is_cpu() || target.precision != "f16") return target.precision;
  const std::string capabilities = property_of("CPU", "OPTIMIZATION_CAPABILITIES").value_or("");
  return capabilities.find("FP16") == std::string::npos ? "f32" : "f16";
}

void set_properties(c::Core* core, const Target& target, const Tuning& tuning) {
  require_device(target.device);
  const auto set = [&](const char* key, const std::string& value) {
    expect(ov().core_set_property(core, target.device.c_str(), key, value.c_str()),
           fmt::format("set {} to {} on {}", key, value, target.device));
  };
  set("PERF_COUNT", tuning.times_layers ? "YES" : "NO");
  if (!target.precision.empty()) set("INFERENCE_PRECISION_HINT", precision_for(target));
  if (!target.is_cpu()) return;
  set("INFERENCE_NUM_THREADS", std::to_string(tuning.threads));
  // Otherwise it takes at most one thread for each physical core.
  set("ENABLE_HYPER_THREADING", "YES");
}

/// The mode is set on the core, since AUTO and HETERO do not pass it on to the CPU.
void set_snippets(c::Core* core, const char* mode) {
  expect(ov().core_set_property(core, "CPU", "SNIPPETS_MODE", mode), "set SNIPPETS_MODE");
}

/// The devices that do the work and take the properties. They follow the colon, as in
/// "HETERO:GPU,CPU" or "BATCH:GPU(4)". AUTO takes all if it is given none, less those that it is
/// told to skip:
/// "-CPU".
std::vector<std::string> devices_behind(const std::string& device) {
  std::vector<std::string> names;
  std::vector<std::string> skipped;
  std::istringstream listed(device == "AUTO" ? "" : device.substr(device.find(':') + 1));
  for (std::string entry; std::getline(listed, entry, ',');) {
    const std::string name = entry.substr(0, entry.find('('));
    if (name.starts_with('-')) {
      skipped.push_back(name.substr(1));
    } else {
      names.push_back(name);
    }
  }
  if (names.empty()) names = device_names();
  // "GPU" stands for "GPU.1" too.
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::any_of(
        skipped, [&](const std::string& each) { return (name + '.').starts_with(each + '.'); });
  });
  return names;
}

/// A core that is the holder's alone.
struct Configured {
  std::unique_lock<std::mutex> lock;
  c::Core* core;
};

/// Importing takes no properties, so they are set on the core, and they cannot be unset. A CPU
/// sets them all each time. Any other target has a core of its own, so that it inherits nothing.
Configured configure(const Target& target, const Tuning& tuning) {
  claim_threads();
  static std::mutex mutex;
  static auto& cores = *new std::map<std::pair<std::string, std::string>, c::Core*>;
  std::unique_lock lock(mutex);
  c::Core*& own = cores[{target.device, target.precision}];
  if (own == nullptr) own = target.is_cpu() ? core() : make_core();
  for (const std::string& device : devices_behind(target.device))
    set_properties(own, {device, target.precision}, tuning);
  set_snippets(own, "ENABLE");
  return {std::move(lock), own};
}

}  // namespace

std::string version() { return ov().version; }

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  for (const std::string& name : device_names())
    devices.push_back({name, full_name_of(name).value_or("")});
  return devices;
}

void require_device(const std::string& device) {
  if (full_name_of(device.substr(0, device.find(':'))) && !devices_behind(device).empty()) return;
  throw Error(ErrorKind::Device, fmt::format("OpenVINO has no device '{}'", device), "",
              fmt::format("on this machine it has: {}", fmt::join(device_names(), ", ")));
}

Model compile_model(const Ir& ir, const Target& target, const Tuning& tuning) {
  const Configured held = configure(target, tuning);
  const Owned<c::Tensor> weights = wrap(DType::UInt8, {ir.weights.size()}, ir.weights.data());
  c::Model* read = nullptr;
  expect(ov().core_read_model_from_memory_buffer(held.core, ir.xml.data(), ir.xml.size(),
                                                 weights.get(), &read),
         "read the model");
  const Owned<c::Model> owner(read, ov().model_free);
  c::CompiledModel* compiled = nullptr;
  const auto compile = [&] {
    return ov().core_compile_model(held.core, read, target.device.c_str(), 0, &compiled);
  };
  // A snippet can also run out of registers.
  if (!ir.allows_snippets || compile() != 0) {
    set_snippets(held.core, "DISABLE");
    expect(compile(), "compile the model for " + target.device);
  }
  return {compiled, ir.weights};
}

Model import_model(const Bytes& saved, const Target& target, const Tuning& tuning) {
  const Configured held = configure(target, tuning);
  c::CompiledModel* compiled = nullptr;
  expect(ov().core_import_model(held.core, saved.text().data(), saved.text().size(),
                                target.device.c_str(), &compiled),
         fmt::format("load it on {} with version {}", target.device, version()));
  return {compiled, saved};
}

}  // namespace taper::openvino
