#include "tools/inspect/spread.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/memory.h"

namespace taper::inspect {
namespace {

/// Widens a piece at a time, since a table of embeddings in doubles may not fit in memory.
void for_each_element(const Tensor& tensor, const auto& visit) {
  std::array<double, 1024> buffer{};
  const int64_t count = tensor.element_count();
  for (int64_t first = 0; first < count; first += std::ssize(buffer)) {
    const std::span piece = std::span(buffer).first(std::min(std::ssize(buffer), count - first));
    load_elements<double>(tensor.dtype(), tensor.data(), first, 1, piece);
    for (const double value : piece) visit(value);
  }
}

Spread spread_of_dense(const Tensor& dense) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Spread spread{.min = kInfinity, .max = -kInfinity};
  for_each_element(dense, [&](double value) {
    if (!std::isfinite(value)) return void(++spread.not_finite);
    spread.min = std::min(spread.min, value);
    spread.max = std::max(spread.max, value);
    spread.mean += value;
    spread.zeros += value == 0 ? 1 : 0;
  });
  const auto finite = static_cast<double>(dense.element_count() - spread.not_finite);
  if (finite == 0) return {.not_finite = spread.not_finite};
  spread.mean /= finite;
  double squares = 0;
  for_each_element(dense, [&](double value) {
    if (std::isfinite(value)) squares += (value - spread.mean) * (value - spread.mean);
  });
  spread.deviation = std::sqrt(squares / finite);
  return spread;
}

}  // namespace

Spread spread_of(const Tensor& tensor) {
  const Spread spread = spread_of_dense(tensor.is_contiguous() ? tensor : Tensor::copy_of(tensor));
  release_pages(tensor);
  return spread;
}

}  // namespace taper::inspect
