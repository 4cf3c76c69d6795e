#include "runtime/devices.h"

#include "base/check.h"
#include "base/thread_pool.h"
#include "engines/cpu/cpu_engine.h"
#include "engines/reference/reference_engine.h"
#include "taper/runtime.h"

namespace taper {

std::vector<DeviceInfo> devices() {
  const int cores = available_cores();
  return {
      {"cpu", fmt::format("{} core{}, {}", cores, cores == 1 ? "" : "s", cpu_instruction_set())},
      {"reference", "plain kernels in double precision, for checking results"},
  };
}

std::vector<std::unique_ptr<Engine>> open_engines(std::string_view device, int threads) {
  std::vector<std::unique_ptr<Engine>> engines;
  if (device == "cpu") {
    engines.push_back(make_cpu_engine(threads));
  } else if (device != "reference") {
    throw Error(ErrorKind::Device, fmt::format("there is no device '{}'", device), "",
                "this build has: cpu, reference");
  }
  engines.push_back(make_reference_engine());
  return engines;
}

}  // namespace taper
