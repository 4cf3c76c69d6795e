#include "tools/inspect/spread.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "base/elements.h"
#include "base/memory.h"
#include "graph/encodings.h"

namespace taper::inspect {
namespace {

/// Widens a piece at a time, since a table of embeddings in doubles may not fit in memory.
template <typename Wide>
void for_each_number(const Tensor& tensor, const auto& decoded, const auto& visit) {
  std::array<Wide, 1024> buffer{};
  const int64_t count = tensor.element_count();
  for (int64_t first = 0; first < count; first += std::ssize(buffer)) {
    const std::span piece = std::span(buffer).first(std::min(std::ssize(buffer), count - first));
    load_elements<Wide>(tensor.dtype(), tensor.data(), first, 1, piece);
    for (const Wide stored : piece) {
      if (const Wide value = decoded(stored); !std::isnan(value)) visit(value);
    }
  }
}

template <typename Wide, typename Decoder = std::identity>
Spread spread_as(const Tensor& dense, const Decoder& decoded = {}) {
  Spread spread{.count = dense.element_count()};
  int64_t count = 0;
  Wide min = 0;
  Wide max = 0;
  for_each_number<Wide>(dense, decoded, [&](Wide value) {
    if (count++ == 0) min = max = value;
    min = std::min(min, value);
    max = std::max(max, value);
    spread.zeros += value == 0 ? 1 : 0;
    spread.infinities += std::isinf(value) ? 1 : 0;
  });
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  spread.nans = spread.count - count;
  if (count == 0) return {spread.count, kNaN, kNaN, kNaN, kNaN, 0, spread.nans};
  spread.min = min;
  spread.max = max;

  const auto low = static_cast<double>(min);
  const auto high = static_cast<double>(max);
  if (spread.infinities > 0) {
    spread.mean = std::isinf(low) && std::isinf(high) && low != high ? kNaN : low + high;
    spread.deviation = kNaN;
    return spread;
  }
  // Sums are taken at a scale where they cannot overflow. A power of two adds no rounding.
  const double scale = std::ldexp(1, -std::ilogb(std::max({-low, high, 0x1p-1000})));
  const auto mean_of = [&](const auto& term) {
    double sum = 0;
    for_each_number<Wide>(dense, decoded,
                          [&](Wide x) { sum += term(static_cast<double>(x) * scale); });
    return sum / static_cast<double>(count);
  };
  const double mean = std::clamp(mean_of(std::identity()), low * scale, high * scale);
  spread.mean = mean / scale;
  spread.deviation = std::sqrt(mean_of([&](double x) { return (x - mean) * (x - mean); })) / scale;
  return spread;
}

/// A listing holds the bits of a dtype that graphs lack, so only its text says what they mean.
DType dtype_named_by(const listing::Result& result) {
  for (int code = 0; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (result.type.starts_with(fmt::format("{}[", to_string(dtype)))) return dtype;
  }
  return DType::Int64;
}

Spread spread_of_dense(const Tensor& dense, DType dtype) {
  if (is_float8(dtype)) {
    std::vector<int64_t> codes(256);
    std::iota(codes.begin(), codes.end(), 0);
    const Tensor all = view_encoded(narrow(codes, DType::UInt8, {std::ssize(codes)}), dtype);
    const std::vector<float> values = widen<float>(decode(all));
    return spread_as<float>(dense, [&](float code) { return values[static_cast<size_t>(code)]; });
  }
  if (dense.dtype() == DType::Float64) return spread_as<double>(dense);
  if (is_float(dense.dtype())) return spread_as<float>(dense);
  const int64_t unsigned_mask = dtype == DType::UInt16 ? UINT16_MAX : UINT32_MAX;
  const int64_t mask = is_encoded_as_bits(dtype) ? unsigned_mask : -1;
  return spread_as<int64_t>(dense, [mask](int64_t bits) { return bits & mask; });
}

}  // namespace

std::optional<Spread> spread_of(const listing::Result& result) {
  if (!result.data || result.data->element_count() == 0) return std::nullopt;
  const Tensor& tensor = *result.data;
  const Spread spread = spread_of_dense(tensor.is_contiguous() ? tensor : Tensor::copy_of(tensor),
                                        dtype_named_by(result));
  release_pages(tensor);
  return spread;
}

}  // namespace taper::inspect
