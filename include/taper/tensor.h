#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "taper/export.h"

namespace taper {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  UInt16,
  UInt32,
  Float8E4M3FN,
  Float8E5M2,
  Float8E4M3FNUZ,
  Float8E5M2FNUZ
};

/// Bytes per element.
TAPER_API int64_t element_size(DType dtype);
/// PyTorch's name for the type, such as "float32".
TAPER_API std::string_view to_string(DType dtype);

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::Bool;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::UInt8;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::Int8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::Int16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::Int32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::Int64;
  else if constexpr (std::is_same_v<T, float>)
    return DType::Float32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::Float64;
  else if constexpr (std::is_same_v<T, std::complex<float>>)
    return DType::Complex64;
  else if constexpr (std::is_same_v<T, std::complex<double>>)
    return DType::Complex128;
  else if constexpr (std::is_same_v<T, uint16_t>)
    return DType::UInt16;
  else if constexpr (std::is_same_v<T, uint32_t>)
    return DType::UInt32;
  else
    static_assert(sizeof(T) == 0, "no DType holds this type");
}

/// One integer per dimension: a shape, strides or an order of axes.
using Dims = std::vector<int64_t>;

/// A tensor in memory that the caller owns and keeps alive.
class TAPER_API TensorView {
 public:
  /// An empty tensor.
  TensorView() = default;

  /// Strides count elements. Without them the tensor is contiguous, last dimension fastest.
  /// `data` must be aligned to the size of an element, or of a complex one's parts.
  TensorView(DType dtype, const void* data, Dims shape, Dims strides = {});

  template <typename T>
  TensorView(const T* data, Dims shape) : TensorView(dtype_of<T>(), data, std::move(shape)) {}

  /// A view of a vector, array or span. Throws unless the shape covers exactly its elements.
  template <std::ranges::contiguous_range Range>
  TensorView(const Range& values, Dims shape)
      : TensorView(std::ranges::data(values), std::move(shape)) {
    require_elements(std::ranges::ssize(values));
  }

  DType dtype() const { return dtype_; }
  const void* data() const { return data_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int64_t element_count() const { return element_count_; }
  int64_t byte_count() const { return element_count_ * element_size(dtype_); }
  bool is_contiguous() const;

  /// The elements in logical order. Throws unless the tensor is contiguous and holds `T`.
  template <typename T>
  std::span<const T> values() const {
    require_contiguous(dtype_of<T>());
    return {static_cast<const T*>(data_), static_cast<size_t>(element_count_)};
  }

 private:
  void require_elements(int64_t count) const;
  void require_contiguous(DType dtype) const;

  DType dtype_ = DType::Float32;
  const void* data_ = nullptr;
  Dims shape_ = {0};
  Dims strides_ = {1};
  int64_t element_count_ = 0;
};

/// A tensor that keeps its memory alive. Copies share that memory.
class TAPER_API Tensor : public TensorView {
 public:
  Tensor() = default;
  /// Allocates a contiguous tensor and leaves it uninitialized.
  Tensor(DType dtype, const Dims& shape);
  /// Borrows memory that `owner` keeps alive, or that you do if that is null.
  Tensor(TensorView view, std::shared_ptr<const void> owner);

  /// A contiguous copy.
  static Tensor copy_of(const TensorView& view);

  /// Writable if the tensor allocated its memory, or borrows writable memory.
  void* mutable_data() { return const_cast<void*>(data()); }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// Whether the tensor allocated its own memory and no other tensor shares it.
  bool is_exclusive() const { return allocated_ && owner_.use_count() == 1; }
  bool is_borrowed() const { return !allocated_ && data() != nullptr; }

  /// How many elements it had when it was made.
  int64_t capacity() const { return capacity_; }
  /// Takes another shape in the same memory. Throws unless it is contiguous and has the capacity.
  void resize(const Dims& shape);

 private:
  std::shared_ptr<const void> owner_;
  int64_t capacity_ = 0;
  bool allocated_ = false;
};

/// The type and shape, such as "float32[1, 3, 224, 224]".
TAPER_API std::string describe(const TensorView& tensor);

}  // namespace taper
