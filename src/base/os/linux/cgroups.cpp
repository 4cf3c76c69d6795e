#include "base/os/linux/cgroups.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

namespace taper::os {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& names, const std::string& name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// The process's group for a controller of version 1, or with "" its group of version 2.
fs::path own_group(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    if (lists(controllers, controller)) return group;
  }
  return {};
}

/// No limit is written as "max" or -1, and neither passes for a positive number.
void apply_limits(const fs::path& group, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / name) >> bytes && bytes > 0)
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
  }
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, quota / period);
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // As proc_pid_mountinfo(5) has them: "ID PARENT DEVICE TOP PLACE ... - TYPE SOURCE OPTIONS".
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped;
    std::string top;
    std::string place;
    std::string type;
    std::string options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> place;
    std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
    for (const std::string controller : {"", "cpu", "memory"}) {
      if (controller.empty() ? type != "cgroup2" : !lists(options, controller)) continue;
      fs::path group = root / fs::path(place).relative_path();
      apply_limits(group, limits);
      for (const fs::path& step : own_group(root, controller).lexically_relative(top)) {
        if (step == "..") break;  // The group lies outside what is mounted.
        apply_limits(group /= step, limits);
      }
    }
  }
  return limits;
}

}  // namespace taper::os
