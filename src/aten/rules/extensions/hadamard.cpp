// SpinQuant's rotation. A Hadamard matrix of its sizes is a Kronecker product of small ones, so the
// transform is a few thin matmuls.
#include <bit>
#include <cmath>

#include "aten/rules/extensions/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten {
namespace {

/// A factor costs that many products for each element, and one pass over memory.
constexpr int64_t kLargestFactor = 32;
constexpr int64_t kWilliamsonOrder = 28;

Value square_matrix(Value like, int64_t order, auto element) {
  std::vector<double> elements(order * order);
  for (int64_t k = 0; k < order * order; ++k) elements[k] = element(k / order, k % order);
  return like.builder().constant(narrow<double>(elements, like.dtype(), {order, order}));
}

/// Orthonormal. The order is a power of two.
Value sylvester_matrix(Value like, int64_t order) {
  return square_matrix(like, order, [&](int64_t row, int64_t column) {
    const bool is_negative = std::popcount(static_cast<uint64_t>(row & column)) % 2 == 1;
    return (is_negative ? -1 : 1) / std::sqrt(static_cast<double>(order));
  });
}

/// Williamson's array of four circulant blocks. ExecuTorch does not normalize this factor.
Value williamson_matrix(Value like) {
  static constexpr std::array<std::string_view, 4> kFirstRows = {"+------", "++----+", "+-+--+-",
                                                                 "+--++--"};
  static constexpr std::array<std::string_view, 4> kBlockSigns = {"++++", "-+-+", "-++-", "--++"};
  return square_matrix(like, kWilliamsonOrder, [](int64_t row, int64_t column) {
    const char sign = kFirstRows[(row / 7) ^ (column / 7)][(kWilliamsonOrder + column - row) % 7];
    return sign == kBlockSigns[row / 7][column / 7] ? 1.0 : -1.0;
  });
}

/// Applies the innermost factor, and makes it the outermost. All factors together restore the
/// order.
Value apply_factor(Value x, Value matrix) {
  const Size& order = matrix.size(0);
  const Value blocks = unflatten(x, -1, {floor_div(x.size(-1), order), order});
  return flatten(transpose(layer::linear(blocks, matrix), -2, -1), -2, -1);
}

Value hadamard_transform(Value x) {
  require(x.rank() > 0 && x.size(-1).is_fixed(), "its last axis must have a fixed size");
  const int64_t length = x.size(-1).value();
  const bool has_williamson_factor = length % kWilliamsonOrder == 0;
  const int64_t power = has_williamson_factor ? length / kWilliamsonOrder : length;
  require(std::has_single_bit(static_cast<uint64_t>(power)),
          "its length, {}, is neither a power of two nor 28 times one", length);
  for (int64_t rest = power; rest > 1; rest /= kLargestFactor)
    x = apply_factor(x, sylvester_matrix(x, std::min(rest, kLargestFactor)));
  return has_williamson_factor ? apply_factor(x, williamson_matrix(x)) : x;
}

}  // namespace

void add_hadamard_rules(Rules& rules) {
  rules.add("llama::fast_hadamard_transform", hadamard_transform);
}

}  // namespace taper::aten
