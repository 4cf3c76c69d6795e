// Turns a graph's constants into the bytes that ExecuTorch's runtime uploads.
#pragma once

#include <memory>

#include "emit/data_pool.h"
#include "emit/delegates/vulkan/operators.h"

namespace taper::emit::vulkan {

/// A value that its new type cannot hold, and what is stored instead.
struct Change {
  double from;
  double to;
};

struct StoredConstant {
  std::string key;  ///< The SHA-256 of its bytes.
  Dims sizes;
  std::optional<Change> change;  ///< One of them, if there are any.
};

/// Adds a constant, converted to `dtype`, to the pool's named data. Its bytes are made once for the
/// key and again for the file, and are never kept.
StoredConstant store_constant(const std::shared_ptr<const Graph>& graph, Weight weight, DType dtype,
                              emit::DataPool& data);

/// A large constant's sizes, with 1 for each axis along which a view merely repeats it.
Dims unrepeated_sizes(const Graph& graph, NodeId id);

/// An element of an int64 constant that int32 cannot hold.
std::optional<int64_t> find_wide_integer(const Graph& graph, NodeId id);

}  // namespace taper::emit::vulkan
