#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "emit/delegates/vulkan/specs.h"
#include "plan/stages.h"

namespace taper::emit::vulkan {

/// The model's operators whose results `downcast_64_bit` may change.
class NarrowedOperators {
 public:
  /// Notes those of a payload that meet float64, or int64 that is not known to fit in int32.
  void add(const Graph& graph, const Stage& stage, const Specs& specs);
  /// Keeps one warning in the list up to date, once there is any operator to name.
  void warn(std::vector<std::string>& warnings);

 private:
  std::set<std::string> names_;
  std::set<std::string> effects_;
  std::string first_location_;
  std::optional<size_t> position_;  ///< Of the warning in the list.
};

}  // namespace taper::emit::vulkan
