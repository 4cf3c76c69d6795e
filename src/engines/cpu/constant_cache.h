#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/layout.h"
#include "graph/graph.h"

namespace taper::cpu {

/// Names one thing that is derived from a node. Each name stands for one C++ type.
struct Format {
  std::string_view name;
  SmallDims parameters = {};

  bool operator==(const Format&) const = default;
};

inline std::string to_string(const Format& format) {
  return std::string(format.name) + taper::to_string(format.parameters);
}

/// What the plans of one graph have in common, by node: packed weights, and tables that follow from
/// constants. A plan for a new shape finds them here without hashing or locking.
class ConstantCache {
 public:
  explicit ConstantCache(int64_t nodes) : entries_(nodes) {}

  /// What `make` returned the first time. It lasts as long as the cache.
  template <typename Make>
  const auto& get(NodeId id, const Format& format, const Make& make) {
    using Value = decltype(make());
    for (const Entry& entry : entries_[id]) {
      if (entry.format == format) return *static_cast<const Value*>(entry.value.get());
    }
    const auto value = std::make_shared<const Value>(make());
    entries_[id].push_back({format, value});
    return *value;
  }

 private:
  struct Entry {
    Format format;
    std::shared_ptr<const void> value;
  };

  std::vector<std::vector<Entry>> entries_;
};

}  // namespace taper::cpu
