// The commands of each benchmark in a config, ours or IREE's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/configs/pack.h"

namespace taper::bench {

class CommandDump {
 public:
  /// `taper` and `root` are as for `Commands`. With `only`, other benchmarks are checked but left
  /// out.
  CommandDump(std::string taper, std::string root, std::optional<std::string> only)
      : taper_(std::move(taper)), root_(std::move(root)), only_(std::move(only)) {}

  void add_execution_config(const Json& config);
  void add_compilation_config(const Json& config);

  /// As IREE's helper prints it.
  std::string text() const;
  const Json& benchmarks() const { return benchmarks_; }

 private:
  bool is_wanted(const Json& record) const { return !only_ || record.at("composite_id") == *only_; }
  std::string run_line(const Json& run) const;
  void add(Json benchmark, const Json& generation);

  std::string taper_;
  std::string root_;
  std::optional<std::string> only_;
  PackReader reader_;
  Json benchmarks_ = Json::array();
};

}  // namespace taper::bench
