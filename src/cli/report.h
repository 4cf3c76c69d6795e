// What the commands print.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "taper/compiler.h"
#include "tools/profile/profile.h"

namespace taper::cli {

struct RunReport {
  std::string device;
  int threads = 0;
  double load_ms = 0;
  double first_ms = 0;
  /// For each timed pass, its time divided by its number of calls.
  std::vector<double> call_ms = {};
  /// For each call of those passes, on all threads.
  std::optional<double> cpu_ms = {};
  std::map<std::string, int64_t> nodes = {};
  std::optional<profile::Profile> profile = {};
};

/// The most memory that the process has held.
double peak_mib();

nlohmann::ordered_json to_json(const CompileReport& report);

void print_report(const std::string& output, const CompileReport& report, double milliseconds,
                  bool json);
void print_report(const RunReport& report, bool json);
void print_report(const std::vector<DeviceInfo>& devices, const std::vector<DeviceInfo>& refused,
                  bool json);
void print_report(const std::vector<OperatorSupport>& operators, bool json);

/// The type, and either the values or their range and mean.
std::string summarize(const Tensor& tensor);

/// Such as "differs from the expected one by at most 1e-07".
std::string compare(const Tensor& actual, const Tensor& expected);

}  // namespace taper::cli
