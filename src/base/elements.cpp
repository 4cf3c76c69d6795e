#include "base/elements.h"

#include <bit>
#include <cmath>

#include "base/check.h"
#include "base/layout.h"
#include "base/memory_limit.h"

namespace taper {
namespace {

struct StoredBool {
  uint8_t byte;  // A file may hold any value here, which a C++ bool may not.
};

/// Not `_Float16`, which some compilers lack, and which Clang passes to MinGW's conversion routines
/// in other registers than they read.
struct Half {
  uint16_t bits;
};

/// The difference between the exponent biases of float and half, in a float's bits.
constexpr uint32_t kHalfBiasGap = (127 - 15) << 23;

struct BFloat {
  uint16_t bits;
};

template <typename T>
T decode(T stored) {
  return stored;
}
uint8_t decode(StoredBool stored) { return stored.byte != 0 ? 1 : 0; }
float decode(Half stored) {
  const uint32_t magnitude = stored.bits & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + kHalfBiasGap;
  if (magnitude < 0x0400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7C00) bits |= 0x7F80'0000;
  if (magnitude > 0x7C00) bits |= 0x0040'0000;  // A NaN becomes quiet.
  return std::bit_cast<float>(bits | ((stored.bits & 0x8000U) << 16));
}
float decode(BFloat stored) { return std::bit_cast<float>(uint32_t{stored.bits} << 16); }

Half round_to_half(float value) {
  const float magnitude = std::abs(value);
  const auto wide = std::bit_cast<uint32_t>(magnitude);
  uint32_t bits = (wide - kHalfBiasGap + 0x0FFF + ((wide >> 13) & 1)) >> 13;
  // The last place of 0.5 is that of a subnormal half, so the sum is rounded as one.
  if (magnitude < 0x1p-14F) bits = std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x07FF;
  if (magnitude >= 0x1p16F) bits = 0x7C00;
  if (std::isnan(value)) bits = 0x7E00 | ((wide >> 13) & 0x03FF);
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0))};
}

BFloat round_to_bfloat(float value) {
  if (std::isnan(value)) return {0x7FC0};
  const auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)};
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<To, StoredBool>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_same_v<To, Half>) {
    return round_to_half(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat>) {
    return round_to_bfloat(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(truncate_to_integer(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `action` with a value of the type that stores `dtype`.
void with_stored_type(DType dtype, const auto& action) {
  switch (dtype) {
    case DType::Bool: return action(StoredBool{});
    case DType::UInt8: return action(uint8_t{});
    case DType::Int8: return action(int8_t{});
    case DType::Int16: return action(int16_t{});
    case DType::Int32: return action(int32_t{});
    case DType::Int64: return action(int64_t{});
    case DType::Float16: return action(Half{});
    case DType::BFloat16: return action(BFloat{});
    case DType::Float32: return action(float{});
    case DType::Float64: return action(double{});
    default: unsupported("the dtype {} is not supported here", to_string(dtype));
  }
}

}  // namespace

template <typename Wide>
void load_elements(DType dtype, const void* data, int64_t offset, int64_t stride,
                   std::span<Wide> to) {
  with_stored_type(dtype, [&]<typename Stored>(Stored) {
    const Stored* from = static_cast<const Stored*>(data) + offset;
    if (stride == 0 && !to.empty()) {
      std::ranges::fill(to, convert<Wide>(decode(*from)));
    } else if (stride == 1) {  // Spelled out so that it vectorizes.
      for (size_t k = 0; k < to.size(); ++k) to[k] = convert<Wide>(decode(from[k]));
    } else {
      for (int64_t k = 0; k < std::ssize(to); ++k) to[k] = convert<Wide>(decode(from[k * stride]));
    }
  });
}

template <typename Wide>
void store_elements(std::span<const Wide> from, DType dtype, void* data, int64_t offset) {
  with_stored_type(dtype, [&]<typename Stored>(Stored) {
    Stored* to = static_cast<Stored*>(data) + offset;
    for (size_t k = 0; k < from.size(); ++k) to[k] = convert<Stored>(from[k]);
  });
}

template <typename Wide>
std::vector<Wide> widen(const Tensor& tensor) {
  std::vector<Wide> values = limited_vector<Wide>(tensor.element_count());
  load_elements<Wide>(tensor.dtype(), contiguous(tensor).data(), 0, 1, values);
  return values;
}

template <typename Wide>
Tensor narrow(const std::vector<Wide>& values, DType dtype, const Dims& shape) {
  Tensor tensor(dtype, shape);
  store_elements<Wide>({values.data(), static_cast<size_t>(tensor.element_count())}, dtype,
                       tensor.mutable_data(), 0);
  return tensor;
}

template void load_elements(DType, const void*, int64_t, int64_t, std::span<float>);
template void load_elements(DType, const void*, int64_t, int64_t, std::span<double>);
template void load_elements(DType, const void*, int64_t, int64_t, std::span<int64_t>);
template void store_elements(std::span<const float>, DType, void*, int64_t);
template void store_elements(std::span<const double>, DType, void*, int64_t);
template void store_elements(std::span<const int64_t>, DType, void*, int64_t);
template std::vector<float> widen(const Tensor&);
template std::vector<double> widen(const Tensor&);
template std::vector<int64_t> widen(const Tensor&);
template Tensor narrow(const std::vector<float>&, DType, const Dims&);
template Tensor narrow(const std::vector<double>&, DType, const Dims&);
template Tensor narrow(const std::vector<int64_t>&, DType, const Dims&);

}  // namespace taper
