#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace taper::text {

/// Cuts a stream of text before the first stop string, which may span its pieces.
class StopStrings {
 public:
  /// Throws if one is empty.
  explicit StopStrings(std::vector<std::string> stops);

  /// The text that can no longer be part of a stop string.
  std::string add(std::string_view piece);
  /// What was held back, once no more will come.
  std::string flush() { return std::exchange(held_, {}); }
  bool has_stopped() const { return has_stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace taper::text
