// Reads and writes elements of any DType that a graph holds, through one of a few wide types.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "taper/tensor.h"

namespace taper {

inline constexpr double kLargestHalf = 65504;

constexpr bool is_float(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
/// Bool is not an integer here.
constexpr bool is_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::Int64; }

/// Truncates toward zero. NaN and values out of range give the lowest integer, as they do in
/// PyTorch on x86.
constexpr int64_t truncate_to_integer(double value) {
  constexpr double kLimit = 0x1p63;
  return value >= -kLimit && value < kLimit ? static_cast<int64_t>(value) : INT64_MIN;
}

/// Converts `to.size()` elements that lie `stride` apart, from element `offset` of `data`.
/// `Wide` is float, double or int64_t.
template <typename Wide>
void load_elements(DType dtype, const void* data, int64_t offset, int64_t stride,
                   std::span<Wide> to);

/// The inverse, to adjacent elements. Floats round to nearest, integers keep their low bits, and
/// any value but zero is true.
template <typename Wide>
void store_elements(std::span<const Wide> from, DType dtype, void* data, int64_t offset);

/// All elements, in logical order.
template <typename Wide>
std::vector<Wide> widen(const Tensor& tensor);

template <typename Wide>
Tensor narrow(const std::vector<Wide>& values, DType dtype, const Dims& shape);

}  // namespace taper
