#include "taper/tensor.h"

#include <array>
#include <utility>

#include "base/check.h"
#include "base/encodings.h"
#include "base/layout.h"
#include "base/memory.h"
#include "base/strided_copy.h"

namespace taper {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t size;
};

constexpr std::array<DTypeFacts, kDTypeCount> kDTypes = {{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"uint16", 2},
    {"uint32", 4},
    {"float8_e4m3fn", 1},
    {"float8_e5m2", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2fnuz", 1},
}};

}  // namespace

int64_t element_size(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).size; }
std::string_view to_string(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).name; }

std::string describe(const TensorView& tensor) {
  return fmt::format("{}{}", to_string(tensor.dtype()), to_string(tensor.shape()));
}

TensorView::TensorView(DType dtype, const void* data, Dims shape, Dims strides)
    : dtype_(dtype), data_(data), shape_(std::move(shape)), strides_(std::move(strides)) {
  if (std::ranges::any_of(shape_, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::InvalidArgument, "the shape {} has a negative size", to_string(shape_));
  }
  element_count_ = product(shape_);
  if (strides_.empty()) strides_ = contiguous_strides(shape_);
  if (strides_.size() != shape_.size()) {
    fail(ErrorKind::InvalidArgument, "the strides {} do not fit the shape {}", to_string(strides_),
         to_string(shape_));
  }
  if (data == nullptr && element_count_ > 0) {
    fail(ErrorKind::InvalidArgument, "a tensor of {} has no data", describe(*this));
  }
}

bool TensorView::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t axis = std::ssize(shape_) - 1; axis >= 0 && element_count_ > 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

void TensorView::require_elements(int64_t count) const {
  if (count != element_count_) {
    fail(ErrorKind::InvalidArgument, "the shape {} needs {} elements, but {} were given",
         to_string(shape_), element_count_, count);
  }
}

void TensorView::require_contiguous(DType dtype) const {
  if (dtype != dtype_ || !is_contiguous()) {
    fail(ErrorKind::InvalidArgument, "cannot read a {}{} as contiguous {}",
         is_contiguous() ? "" : "strided ", describe(*this), to_string(dtype));
  }
}

Tensor::Tensor(DType dtype, const Dims& shape)
    : owner_(allocate(checked_mul(product(shape), element_size(dtype)))), allocated_(true) {
  TensorView::operator=(TensorView(dtype, owner_.get(), shape));
  capacity_ = element_count();
}

Tensor::Tensor(TensorView view, std::shared_ptr<const void> owner)
    : TensorView(std::move(view)), owner_(std::move(owner)), capacity_(element_count()) {}

void Tensor::resize(const Dims& shape) {
  if (!is_contiguous() || product(shape) > capacity_) {
    fail(ErrorKind::InvalidArgument, "cannot resize a {}{} to {}",
         is_contiguous() ? "" : "strided ", describe(*this), to_string(shape));
  }
  TensorView::operator=(TensorView(dtype(), data(), shape));
}

Tensor Tensor::copy_of(const TensorView& view) {
  Tensor copy(view.dtype(), view.shape());
  const Tensor from = view_encoding({view, nullptr});
  StridedCopy(Layout::contiguous(from.shape()), Layout::of(from), element_size(from.dtype()))
      .run(copy.mutable_data(), from.data());
  return copy;
}

}  // namespace taper
