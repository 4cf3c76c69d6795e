#include "tools/bench/run/host.h"

#include <fmt/chrono.h>
#include <sys/utsname.h>

#include <fstream>
#include <iterator>
#include <sstream>

#include "base/check.h"
#include "base/thread_pool.h"
#include "tools/bench/run/process.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

/// x86 and Arm have different keys for one thing.
std::string cpu_info(std::string_view x86_key, std::string_view arm_key) {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string key, value; std::getline(lines, key, ':') && std::getline(lines, value);) {
    if (text::trim(key) == x86_key || text::trim(key) == arm_key)
      return std::string(text::trim(value));
  }
  return "unknown";
}

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

}  // namespace

Json describe_machine() {
  std::istringstream flags(cpu_info("flags", "Features"));
  Words features(std::istream_iterator<std::string>(flags), {});
  // Only the features of vector units bear on speed here.
  std::erase_if(features, [](const std::string& flag) {
    return std::ranges::none_of(
        Words{"sse4", "avx", "fma", "f16c", "amx", "asimd", "sve", "i8mm", "bf16"},
        [&](const std::string& start) { return flag.starts_with(start); });
  });
  return {{"platform_type", "Linux"},          {"model", cpu_info("model name", "CPU part")},
          {"cpu_abi", system_names().machine}, {"cpu_uarch", nullptr},
          {"cpu_features", features},          {"gpu_name", nullptr},
          {"cores", available_cores()}};
}

Json describe_context() {
  return {{"date", fmt::format("{:%FT%T}+00:00", fmt::gmtime(std::time(nullptr)))},
          {"host_name", system_names().nodename},
          {"num_cpus", available_cores()}};
}

Commit find_commit(const std::filesystem::path& folder, const std::string& given) try {
  const Words command = {"git",
                         "-C",
                         folder,
                         "log",
                         "-1",
                         "--no-show-signature",
                         "--format=%H %ct",
                         "--end-of-options",
                         given.empty() ? "HEAD" : given,
                         "--"};
  std::istringstream words(
      execute(command, Deadline::clock::now() + std::chrono::seconds(30)).output);
  std::string name;
  int64_t time = 0;
  require(static_cast<bool>(words >> name >> time), "git named no commit");
  return {given.empty() ? name : given, time};
} catch (const Error&) {
  return {given.empty() ? "unknown" : given};
}

}  // namespace taper::bench
