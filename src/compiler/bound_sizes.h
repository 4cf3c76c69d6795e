#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/model.h"

namespace taper {

/// Gives the sizes of methods the upper bounds that a `.pte` needs.
class SizeBounder {
 public:
  /// `limits` is `CompileOptions::max_sizes`. Each bound that is a guess adds a warning.
  SizeBounder(const std::map<std::string, int64_t>& limits, std::vector<std::string>& warnings)
      : limits_(limits), warnings_(warnings) {}

  void bound(Method& method);
  /// Throws if a limit named no size of any method.
  void require_all_used() const;

 private:
  /// The symbol's range, narrowed by any limit on a size that has one of these names.
  Bounds limited(const LinearSize& size, const std::string& name, const Interface& interface);
  Bindings bound_inputs(const Method& method);
  void bound_unbacked(Method& method, const Method& original);

  const std::map<std::string, int64_t>& limits_;
  std::vector<std::string>& warnings_;
  std::set<std::string> names_;
  /// The first symbol of the current method that each `--max` has named.
  std::map<std::string, std::string> symbols_by_key_;
};

}  // namespace taper
