// Turns a graph's constants into the bytes that stock's runtime uploads.
#pragma once

#include <memory>

#include "backends/portable/data_pool.h"
#include "backends/vulkan/operators.h"

namespace taper::vulkan {

struct StoredConstant {
  std::string key;  ///< The SHA-256 of its bytes.
  Dims sizes;
  /// It has finite values beyond the range of its new type, which became that type's largest.
  bool saturates = false;
};

/// Adds a constant, converted to `dtype`, to the pool's named data. Its bytes are made once for the
/// key and again for the file, and are never kept.
StoredConstant store_constant(const std::shared_ptr<const Graph>& graph, Weight weight, DType dtype,
                              portable::DataPool& data);

/// An element of an int64 constant that int32 cannot hold.
std::optional<int64_t> find_wide_integer(const Graph& graph, NodeId id);

}  // namespace taper::vulkan
