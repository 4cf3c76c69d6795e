#include "base/layout.h"

#include <fmt/format.h>

#include <cstdlib>
#include <numeric>

#include "base/integers.h"

namespace taper {

int64_t product(std::span<const int64_t> sizes) {
  int64_t nonzero = 1;  // Checked on its own, so that the strides of an empty tensor fit too.
  bool empty = false;
  for (const int64_t size : sizes) {
    require(size >= 0, "the size {} is negative", size);
    empty |= size == 0;
    nonzero = checked_mul(nonzero, std::max<int64_t>(size, 1));
  }
  return empty ? 0 : nonzero;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

std::string to_string(const SmallDims& dims) { return to_string(Dims(dims)); }

Dims identity_order(int64_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

SmallDims row_major_order(int64_t rank) {
  SmallDims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

SmallDims channels_last_order(int64_t rank) {
  SmallDims order = row_major_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

SmallDims permuted(const SmallDims& items, const SmallDims& order) {
  SmallDims result;
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

bool is_permutation(const Dims& order) {
  return std::ranges::is_permutation(order, identity_order(std::ssize(order)));
}

Dims inverse_permutation(const Dims& order) {
  Dims inverse(order.size());
  for (int64_t k = 0; k < std::ssize(order); ++k) inverse[order[k]] = k;
  return inverse;
}

Dims contiguous_strides(const Dims& shape) { return Layout::contiguous(shape).strides; }

int64_t extent(const SmallDims& shape, const SmallDims& strides) {
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last = checked_add(last, checked_mul(shape[axis] - 1, strides[axis]));
  }
  return checked_add(last, 1);
}

Layout Layout::contiguous(const SmallDims& shape) {
  Layout layout{shape, SmallDims(shape.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    layout.strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
  return layout;
}

Layout Layout::dense(const SmallDims& shape, const SmallDims& order) {
  SmallDims strides(shape.size());
  int64_t stride = 1;
  for (int64_t k = std::ssize(order) - 1; k >= 0; --k) {
    strides[order[k]] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[order[k]], 1));
  }
  return {shape, strides};
}

SmallDims Layout::order() const {
  const auto moves = [&](int64_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  SmallDims order = row_major_order(rank());
  SmallDims moving;
  for (const int64_t axis : order) {
    if (moves(axis)) moving.push_back(axis);
  }
  std::ranges::sort(moving, {},
                    [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  auto next = moving.begin();
  for (int64_t& axis : order) {
    if (moves(axis)) axis = *next++;
  }
  return order;
}

bool Layout::is_dense(const SmallDims& order) const {
  int64_t wanted = 1;
  for (size_t k = order.size(); k-- > 0;) {
    const int64_t axis = order[k];
    if (shape[axis] != 1 && strides[axis] != wanted) return element_count() == 0;
    wanted = checked_mul(wanted, shape[axis]);
  }
  return true;
}

Layout Layout::permute(const SmallDims& order) const {
  return {permuted(shape, order), permuted(strides, order), offset};
}

Layout Layout::slice(int64_t axis, int64_t start, int64_t length, int64_t step) const {
  Layout part = *this;
  part.shape[axis] = length;
  if (length > 0) part.offset += start * strides[axis];
  if (length > 1) part.strides[axis] *= step;
  return part;
}

Layout Layout::expand(const SmallDims& new_shape) const {
  Layout wide{new_shape, strides, offset};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) wide.strides[axis] = 0;
  }
  return wide;
}

std::optional<Layout> Layout::reshape(const SmallDims& new_shape) const {
  Layout result = contiguous(new_shape);
  result.offset = offset;
  if (element_count() <= 1) return result;
  // From the inside out, each new axis takes its elements from a run of old axes without gaps.
  int64_t old_axis = rank();
  int64_t available = 1;
  int64_t stride = 1;
  for (int64_t axis = result.rank() - 1; axis >= 0; --axis) {
    // Most axes are taken whole, which needs no division.
    while (available != new_shape[axis] && available % new_shape[axis] != 0) {
      if (shape[--old_axis] == 1) continue;
      if (available == 1) stride = strides[old_axis];
      if (strides[old_axis] != stride * available) return std::nullopt;
      available *= shape[old_axis];
    }
    result.strides[axis] = stride;
    stride *= new_shape[axis];
    available = available == new_shape[axis] ? 1 : available / new_shape[axis];
  }
  return result;
}

Tensor view_of(const Tensor& tensor, const Layout& layout) {
  const auto* first =
      static_cast<const std::byte*>(tensor.data()) + (layout.offset * element_size(tensor.dtype()));
  return {{tensor.dtype(), first, layout.shape, layout.strides}, tensor.owner()};
}

Tensor contiguous(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : Tensor::copy_of(tensor);
}

}  // namespace taper
