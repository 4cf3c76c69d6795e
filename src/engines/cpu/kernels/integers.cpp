// Arithmetic on int64, and reductions and products of int64 and doubles. The compiler vectorizes
// the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/integers.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/bytes-inl.h"
#include "graph/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::Binary;
using prim::Reduce;

void unary(prim::Unary::Kind kind, DType dtype, const int64_t* x, std::span<int64_t> out) {
  if (kind == prim::Unary::Not) {
    const int64_t bits = dtype == DType::Bool ? 1 : -1;
    for (size_t k = 0; k < out.size(); ++k) out[k] = x[k] ^ bits;
    return;
  }
  const int64_t negated_below = kind == prim::Unary::Neg ? INT64_MAX : -1;
  for (size_t k = 0; k < out.size(); ++k)
    out[k] = x[k] <= negated_below ? wrapping_mul<int64_t>(x[k], -1) : x[k];
}

/// Whether a division of doubles gives each exact quotient, which is many times faster.
bool divides_as_doubles(const int64_t* a, const int64_t* b, size_t count) {
  constexpr uint64_t kLimit = uint64_t{1} << 30;
  uint64_t misfits = 0;
  for (size_t k = 0; k < count; ++k)
    misfits |= (((a[k] + kLimit) | (b[k] + kLimit)) >> 31) | (b[k] == 0 ? 1 : 0);
  return misfits == 0;
}

void divide_small(Binary::Kind kind, const int64_t* a, const int64_t* b, std::span<int64_t> out) {
  const int32_t floors = kind == Binary::FloorDiv || kind == Binary::Mod ? 1 : 0;
  const bool gives_rest = kind == Binary::Mod || kind == Binary::Fmod;
  for (size_t k = 0; k < out.size(); ++k) {
    const auto x = static_cast<int32_t>(a[k]);
    const auto y = static_cast<int32_t>(b[k]);
    auto quotient = static_cast<int32_t>(static_cast<double>(x) / static_cast<double>(y));
    quotient -= floors & (quotient * y != x ? 1 : 0) & ((x ^ y) < 0 ? 1 : 0);
    out[k] = gives_rest ? x - (quotient * y) : quotient;
  }
}

bool binary(Binary::Kind kind, const int64_t* a, const int64_t* b, std::span<int64_t> out) {
  const auto each = [&](auto function) HWY_ATTR {
    for (size_t k = 0; k < out.size(); ++k) out[k] = static_cast<int64_t>(function(a[k], b[k]));
    return true;
  };
  switch (kind) {
    case Binary::Add: return each(std::plus<uint64_t>());
    case Binary::Sub: return each(std::minus<uint64_t>());
    case Binary::Mul: return each(std::multiplies<uint64_t>());
    case Binary::Min: return each([](int64_t x, int64_t y) { return std::min(x, y); });
    case Binary::Max: return each([](int64_t x, int64_t y) { return std::max(x, y); });
    case Binary::And: return each(std::bit_and());
    case Binary::Or: return each(std::bit_or());
    case Binary::Xor: return each(std::bit_xor());
    case Binary::Equal: return each(std::equal_to());
    case Binary::NotEqual: return each(std::not_equal_to());
    case Binary::Less: return each(std::less());
    case Binary::LessEqual: return each(std::less_equal());
    case Binary::ShiftLeft:
      return each([](uint64_t x, uint64_t bits) { return bits > 63 ? 0 : x << (bits & 63); });
    case Binary::ShiftRight:
      return each([](int64_t x, uint64_t bits) { return x >> std::min<uint64_t>(bits, 63); });
    case Binary::FloorDiv:
    case Binary::TruncDiv:
    case Binary::Mod:
    case Binary::Fmod:
      if (!divides_as_doubles(a, b, out.size())) break;
      divide_small(kind, a, b, out);
      return true;
    default: break;
  }
  return apply_binary(kind, a, b, out);
}

void choose_words(const float* condition, const void* a, const void* b, void* out, int64_t count) {
  using Word __attribute__((may_alias)) = uint64_t;
  for (int64_t k = 0; k < count; ++k) {
    const Word if_true = static_cast<const Word*>(a)[k];
    const Word if_false = static_cast<const Word*>(b)[k];
    static_cast<Word*>(out)[k] = condition[k] != 0 ? if_true : if_false;
  }
}

template <typename T, typename Function>
HWY_INLINE void fold_rows(const T* x, int64_t count, int64_t stride, int64_t columns,
                          T* __restrict results, bool accumulates, Function combine) {
  if (!accumulates) {
    std::copy_n(x, columns, results);
    if (--count == 0) return;
    x += stride;
  }
  // One adjacent row is folded in many chains, as if it were short rows.
  constexpr int64_t kChains = 32;
  if (stride == 1 && count >= 2 * kChains) {
    std::array<T, kChains> chains;
    std::copy_n(x, kChains, chains.begin());
    for (x += kChains, count -= kChains; count >= kChains; x += kChains, count -= kChains) {
      for (int64_t k = 0; k < kChains; ++k) chains[k] = combine(chains[k], x[k]);
    }
    for (const T chain : chains) *results = combine(*results, chain);
  }
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t k = 0; k < columns; ++k) results[k] = combine(results[k], x[(row * stride) + k]);
  }
}

template <typename T>
void fold_wide(Reduce::Kind kind, const T* x, int64_t count, int64_t stride, int64_t columns,
               T* results, bool accumulates) {
  const auto by = [&](auto combine) HWY_ATTR {
    fold_rows(x, count, stride, columns, results, accumulates, combine);
  };
  if (kind == Reduce::Min) return by([](T a, T b) { return b < a || is_nan(b) ? b : a; });
  if (kind == Reduce::Max) return by([](T a, T b) { return b > a || is_nan(b) ? b : a; });
  if (kind == Reduce::Product) return by([](T a, T b) { return wrapping_mul(a, b); });
  by([](T a, T b) { return wrapping_add(a, b); });
}

template <typename T>
void multiply_as(const WidePanel panel) {
  constexpr int64_t kColumns = WidePanel::kColumns;
  // Their sums fill half of the registers.
  constexpr int64_t kRows = std::max<int64_t>(kPanelVectors * 4 * kWideLanes / kColumns, 1);
  auto* const packed = static_cast<T*>(panel.packed);
  for (int64_t k = 0; k < panel.k; ++k) {
    for (int64_t c = 0; c < kColumns; ++c)
      packed[(k * kColumns) + c] =
          c < panel.columns ? static_cast<const T*>(panel.b)[(k * panel.stride) + c] : 0;
  }
  for (int64_t first = 0; first < panel.rows; first += kRows) {
    // Rows past the end repeat the last.
    std::array<const T*, kRows> lefts;
    for (int64_t r = 0; r < kRows; ++r)
      lefts[r] = static_cast<const T*>(panel.a) + (std::min(first + r, panel.rows - 1) * panel.k);
    using Word = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    using Words __attribute__((vector_size(kWideLanes * 8), aligned(8), may_alias)) = Word;
    Words sums[kRows][kColumns / kWideLanes] = {};
    for (int64_t k = 0; k < panel.k; ++k) {
      TAPER_UNROLL
      for (int64_t r = 0; r < kRows; ++r) {
        TAPER_UNROLL
        for (int64_t v = 0; v < kColumns / kWideLanes; ++v)
          sums[r][v] += static_cast<Word>(lefts[r][k]) *
                        reinterpret_cast<const Words*>(packed + (k * kColumns))[v];
      }
    }
    std::array<T, kRows * kColumns> tile;
    std::memcpy(tile.data(), sums, sizeof(tile));
    for (int64_t r = 0; r < std::min(kRows, panel.rows - first); ++r) {
      narrow_run(std::span<const T>(&tile[r * kColumns], panel.columns), panel.dtype,
                 panel.output + ((first + r) * panel.stride * element_size(panel.dtype)));
    }
  }
}

void multiply_panel(const WidePanel& panel) {
  panel.wide == DType::Int64 ? multiply_as<int64_t>(panel) : multiply_as<double>(panel);
}

void fold_integers(Reduce::Kind kind, const int64_t* x, int64_t count, int64_t stride,
                   int64_t columns, int64_t* results, bool accumulates) {
  fold_wide(kind, x, count, stride, columns, results, accumulates);
}

void fold_doubles(Reduce::Kind kind, const double* x, int64_t count, int64_t stride,
                  int64_t columns, double* results, bool accumulates) {
  fold_wide(kind, x, count, stride, columns, results, accumulates);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(unary);
HWY_EXPORT(binary);
HWY_EXPORT(choose_words);
HWY_EXPORT(fold_integers);
HWY_EXPORT(fold_doubles);
HWY_EXPORT(multiply_panel);

void multiply_wide_panel(const WidePanel& panel) { HWY_DYNAMIC_DISPATCH(multiply_panel)(panel); }

void unary_integers(prim::Unary::Kind kind, DType dtype, const int64_t* x, std::span<int64_t> out) {
  HWY_DYNAMIC_DISPATCH(unary)(kind, dtype, x, out);
}

bool binary_integers(prim::Binary::Kind kind, const int64_t* a, const int64_t* b,
                     std::span<int64_t> out) {
  return HWY_DYNAMIC_DISPATCH(binary)(kind, a, b, out);
}

void select_words(const float* condition, const void* a, const void* b, void* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(choose_words)(condition, a, b, out, count);
}

void reduce_wide_rows(prim::Reduce::Kind kind, const int64_t* x, int64_t count, int64_t stride,
                      int64_t columns, int64_t* results, bool accumulates) {
  HWY_DYNAMIC_DISPATCH(fold_integers)(kind, x, count, stride, columns, results, accumulates);
}

void reduce_wide_rows(prim::Reduce::Kind kind, const double* x, int64_t count, int64_t stride,
                      int64_t columns, double* results, bool accumulates) {
  HWY_DYNAMIC_DISPATCH(fold_doubles)(kind, x, count, stride, columns, results, accumulates);
}

}  // namespace taper::cpu
#endif
