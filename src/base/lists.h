// Joining and splitting vectors.
#pragma once

#include <type_traits>
#include <vector>

#include "base/check.h"

namespace taper {

template <typename T>
void append(std::vector<T>& items, const std::type_identity_t<std::vector<T>>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

template <typename T>
std::vector<T> joined(std::vector<T> items, const std::vector<T>& more) {
  append(items, more);
  return items;
}

/// Removes the last `count` results of something, and returns them.
template <typename T>
std::vector<T> split_off(std::vector<T>& results, size_t count) {
  require(count <= results.size(), "it has too few results");
  const auto middle = results.end() - static_cast<int64_t>(count);
  std::vector<T> last(middle, results.end());
  results.erase(middle, results.end());
  return last;
}

}  // namespace taper
