// Where a tensor's elements lie in memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/small_dims.h"

namespace taper {

/// ExecuTorch's limit, which loops rely on to keep their counters on the stack.
inline constexpr int64_t kMaxRank = 16;

/// Throws on overflow or a negative size.
int64_t product(std::span<const int64_t> sizes);
std::string to_string(const Dims& dims);
std::string to_string(const SmallDims& dims);

/// 0, 1, ..., rank - 1.
Dims identity_order(int64_t rank);
/// The same as an order of axes in memory, outermost first.
SmallDims row_major_order(int64_t rank);
/// NHWC and its like: `row_major_order` with axis 1 moved to the end.
SmallDims channels_last_order(int64_t rank);
bool is_permutation(const Dims& order);
Dims inverse_permutation(const Dims& order);

/// Element k of the result is `items[order[k]]`.
template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const Dims& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

SmallDims permuted(const SmallDims& items, const SmallDims& order);

Dims contiguous_strides(const Dims& shape);
/// The number of elements from the first to the last, for strides that are not negative.
int64_t extent(const SmallDims& shape, const SmallDims& strides);

/// A strided view of some buffer, counted in elements.
struct Layout {
  SmallDims shape;
  SmallDims strides;
  int64_t offset = 0;

  static Layout contiguous(const SmallDims& shape);
  /// No gaps, with the axes nested in `order`, outermost first.
  static Layout dense(const SmallDims& shape, const SmallDims& order);
  static Layout of(const TensorView& tensor) { return {tensor.shape(), tensor.strides()}; }

  int64_t rank() const { return std::ssize(shape); }
  int64_t element_count() const { return product(shape); }
  /// The axes from the largest stride to the smallest. Axes that do not move keep their places.
  SmallDims order() const;
  bool is_dense(const SmallDims& order) const;
  bool is_contiguous() const { return is_dense(row_major_order(rank())); }

  Layout permute(const SmallDims& order) const;
  Layout slice(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  /// Repeats the axes of size 1.
  Layout expand(const SmallDims& new_shape) const;
  /// Nothing if no strides describe the new shape, so that reshaping needs a copy.
  std::optional<Layout> reshape(const SmallDims& new_shape) const;
};

/// Another view of the tensor's memory. The offset counts from its first element.
Tensor view_of(const Tensor& tensor, const Layout& layout);
/// The tensor itself if it is contiguous, else a copy.
Tensor contiguous(const Tensor& tensor);
/// The tensor must be contiguous.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_count())};
}

}  // namespace taper
