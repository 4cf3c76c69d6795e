#include "tools/inspect/spread.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "base/elements.h"
#include "base/memory.h"

namespace taper::inspect {
namespace {

/// Widens a piece at a time, since a table of embeddings in doubles may not fit in memory.
template <typename Wide>
void for_each_number(const Tensor& tensor, const auto& visit) {
  std::array<Wide, 1024> buffer{};
  const int64_t count = tensor.element_count();
  for (int64_t first = 0; first < count; first += std::ssize(buffer)) {
    const std::span piece = std::span(buffer).first(std::min(std::ssize(buffer), count - first));
    load_elements<Wide>(tensor.dtype(), tensor.data(), first, 1, piece);
    for (const Wide value : piece) {
      if (!std::isnan(value)) visit(value);
    }
  }
}

template <typename Wide>
Spread spread_as(const Tensor& dense) {
  Spread spread;
  int64_t count = 0;
  Wide min = 0;
  Wide max = 0;
  for_each_number<Wide>(dense, [&](Wide value) {
    if (count++ == 0) min = max = value;
    min = std::min(min, value);
    max = std::max(max, value);
    spread.zeros += value == 0 ? 1 : 0;
    spread.infinities += std::isinf(value) ? 1 : 0;
  });
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  spread.nans = dense.element_count() - count;
  if (count == 0) return {kNaN, kNaN, kNaN, kNaN, 0, spread.nans};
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
    for_each_number<Wide>(dense, [&](Wide x) { sum += term(static_cast<double>(x) * scale); });
    return sum / static_cast<double>(count);
  };
  const double mean = std::clamp(mean_of(std::identity()), low * scale, high * scale);
  spread.mean = mean / scale;
  spread.deviation = std::sqrt(mean_of([&](double x) { return (x - mean) * (x - mean); })) / scale;
  return spread;
}

Spread spread_of_dense(const Tensor& dense) {
  if (dense.dtype() == DType::Float64) return spread_as<double>(dense);
  return is_float(dense.dtype()) ? spread_as<float>(dense) : spread_as<int64_t>(dense);
}

}  // namespace

Spread spread_of(const Tensor& tensor) {
  const Spread spread = spread_of_dense(tensor.is_contiguous() ? tensor : Tensor::copy_of(tensor));
  release_pages(tensor);
  return spread;
}

}  // namespace taper::inspect
