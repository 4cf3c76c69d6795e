#pragma once

#include <set>

#include "graph/graph.h"

namespace taper {

/// The patterns of `CompileOptions::keep`.
class ModulePatterns {
 public:
  explicit ModulePatterns(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

  /// Whether one names a module that a node came from, or a module around that.
  bool match(const Origins& origins) const;

  /// Tells it of modules that the model has.
  void note(const Origins& origins);
  /// Throws if a pattern names none of those.
  void require_all_matched() const;

 private:
  std::vector<std::string> patterns_;
  std::set<std::string> modules_;
};

}  // namespace taper
