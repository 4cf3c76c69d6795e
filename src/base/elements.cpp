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

struct Half {
#if defined(__aarch64__) || defined(__wasm__)
  __fp16 value;  // The compilers for these have no _Float16 in C++.
#else
  _Float16 value;
#endif
};

struct BFloat {
  uint16_t bits;
};

template <typename T>
T decode(T stored) {
  return stored;
}
uint8_t decode(StoredBool stored) { return stored.byte != 0 ? 1 : 0; }
float decode(Half stored) { return static_cast<float>(stored.value); }
float decode(BFloat stored) { return std::bit_cast<float>(uint32_t{stored.bits} << 16); }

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
    return {static_cast<decltype(Half::value)>(static_cast<float>(value))};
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
