// Vectors of floats: partial loads and stores, and the functions that activations are made of.
// Highway includes this once for each instruction set.
#if defined(TAPER_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_VECTORS_INL_H
#undef TAPER_VECTORS_INL_H
#else
#define TAPER_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>
#include <numbers>

#include "engines/cpu/kernels/kernels.h"
#include "engines/cpu/kernels/wasm_ops.h"

/// Keeps arrays of vectors in registers. An x86 without SSE4 is too rare to spend the code on.
#undef TAPER_UNROLL
#if HWY_ARCH_X86 && HWY_TARGET > HWY_SSE4
#define TAPER_UNROLL _Pragma("GCC unroll 1")
#else
#define TAPER_UNROLL _Pragma("GCC unroll 32")
#endif
/// For a lambda that takes such an array.
#define TAPER_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
inline constexpr int kPanelVectors = 4;  // 32 registers
#else
inline constexpr int kPanelVectors = 2;  // 16 registers
#endif
/// Small channel blocks stay in the cache, but each pixel should fill a cache line if registers
/// allow.
inline constexpr int kBlockVectors = kLanes >= 8 ? 2 : kPanelVectors;

/// Highway emulates float16 elsewhere, without infinities or rounding.
inline constexpr bool kConvertsFloat16 =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64;
/// Whether `load_as` is quick enough for weights and caches to stay in float16.
inline constexpr bool kWidensFloat16 = kConvertsFloat16 || HWY_ARCH_WASM;
using Halves = hn::Rebind<hwy::float16_t, Floats>;

HWY_INLINE V splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE V load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(V v, float* to) { hn::StoreU(v, kFloats, to); }

/// Has a vector computed at this point. For WebAssembly, LLVM knows of no registers, and orders a
/// tile's operations so that the engine must spill its sums.
template <typename Vector>
HWY_INLINE Vector pinned(Vector v) {
#if HWY_ARCH_WASM
  asm volatile("" : "+r"(v.raw) : : "memory");
#endif
  return v;
}

using Doubles = hn::ScalableTag<double>;
using Wide = hn::Vec<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr int64_t kWideLanes = hn::MaxLanes(kDoubles);

HWY_INLINE Wide wide(double value) { return hn::Set(kDoubles, value); }
HWY_INLINE Wide load_wide(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void store_wide(Wide v, double* to) { hn::StoreU(v, kDoubles, to); }

#if HWY_MEM_OPS_MIGHT_FAULT
// These two call memcpy anyway, and inlining them would add much code to every unrolled kernel.
inline HWY_NOINLINE V load_first(const float* from, int64_t count) {
  std::array<float, kLanes> lanes{};
  std::memcpy(lanes.data(), from, count * sizeof(float));
  return load(lanes.data());
}

inline HWY_NOINLINE void store_first(V v, float* to, int64_t count) {
  std::array<float, kLanes> lanes;
  store(v, lanes.data());
  std::memcpy(to, lanes.data(), count * sizeof(float));
}
#else
HWY_INLINE V load_first(const float* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
}

HWY_INLINE void store_first(V v, float* to, int64_t count) {
  hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
}
#endif

/// Reads `count` floats if that is less than a vector, and makes the other lanes zero.
HWY_INLINE V load(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_first(from, count);
}

HWY_INLINE void store(V v, float* to, int64_t count) {
  HWY_LIKELY(count >= kLanes) ? store(v, to) : store_first(v, to, count);
}

/// Calls `body(position, count)` for each vector of a row. The compiler sees that all counts but
/// the last are whole vectors.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) body(at, kLanes);
  if (at < length) body(at, length - at);
}

/// `v` in the first `count` lanes, and `rest` in the others.
HWY_INLINE V first_lanes(V v, int64_t count, V rest) {
  return count >= kLanes ? v : hn::IfThenElse(hn::FirstN(kFloats, count), v, rest);
}

HWY_INLINE float sum_of_lanes(V v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }
HWY_INLINE float max_of_lanes(V v) {
#if HWY_TARGET == HWY_EMU128
  // Highway 1.0 emulates this from the lowest finite number up, and so loses minus infinity.
  if (hn::AllTrue(kFloats, v == splat(-kInfinity))) return -kInfinity;
#endif
  return hn::GetLane(hn::MaxOfLanes(kFloats, v));
}

#if HWY_TARGET != HWY_SCALAR
/// Adds up the blocks of four lanes.
template <typename D>
HWY_INLINE auto sum_of_blocks(D /*tag*/, hn::Vec<D> lanes) {
  if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    return sum_of_blocks(half, hn::LowerHalf(half, lanes) + hn::UpperHalf(half, lanes));
  } else {
    return lanes;
  }
}
#endif

// These two keep a NaN in `x`. x86 returns the second operand of an unordered pair.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
HWY_INLINE V at_least(V x, V low) { return hn::Max(low, x); }
HWY_INLINE V at_most(V x, V high) { return hn::Min(high, x); }
#elif HWY_ARCH_WASM
HWY_INLINE V at_least(V x, V low) { return {wasm_f32x4_pmax(x.raw, low.raw)}; }
HWY_INLINE V at_most(V x, V high) { return {wasm_f32x4_pmin(x.raw, high.raw)}; }
#else
HWY_INLINE V at_least(V x, V low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE V at_most(V x, V high) { return hn::IfThenElse(x > high, high, x); }
#endif

HWY_INLINE V clamp(V x, V low, V high) { return at_most(at_least(x, low), high); }
// These two keep a NaN in either operand.
HWY_INLINE V maximum(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE V minimum(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

/// The coefficients go from the constant term up.
template <typename... Rest>
HWY_INLINE V polynomial(V x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
  }
}

// The polynomials below are minimax fits. The tests check each function's stated error.

/// The power of two whose biased exponent is in the low bits of `x`.
HWY_INLINE V as_exponent(V x) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), x)));
}

/// An exponential as two factors, whose product a caller can fuse with an addition.
struct Exponential {
  V fraction;
  V power_of_two;
};

/// exp(`kSign` * x) * 2^`boost`, within 3e-7 relative, as long as that is a normal float above
/// 2^-125.
template <int kSign = 1>
HWY_INLINE Exponential exponential(V x, V boost = splat(0)) {
  // Adding 1.5 * 2^23 rounds to an integer n, in the low bits. The 126 biases it to the exponent of
  // 2^(n - 1), which exists even for n = 128. The polynomial is doubled to match.
  const V shifter = splat(0x1.8p23F + 126) + boost;
  const V shifted = hn::MulAdd(x, splat(kSign * std::numbers::log2e_v<float>), shifter);
  const V n = shifted - shifter;
  // ln 2 in two parts, the first so short that its product with n is exact.
  const V r = hn::NegMulAdd(n, splat(kSign * -2.12194440e-4F),
                            hn::NegMulAdd(n, splat(kSign * 0.693359375F), x));
  return {polynomial(r, 2.0F, kSign * 1.99999941F, 0.999982962F, kSign * 0.333352754F, 0.083796237F,
                     kSign * 0.0165805773F),
          as_exponent(shifted)};
}

/// Below this, results are close to subnormal.
inline constexpr float kLowestQuickExp = -86.5F;
inline constexpr float kHighestExp = 88.7228F;

/// exp(x) for x up to `kHighestExp`. Below `kLowestQuickExp` it gives zero, which suits a term of a
/// sum.
HWY_INLINE V quick_exp(V x) {
  const auto [fraction, power] = exponential(x);
  return hn::IfThenZeroElse(x < splat(kLowestQuickExp), fraction * power);
}

/// exp(x) for any x. It underflows gradually, so that its logarithm stays finite as long as
/// PyTorch's.
HWY_INLINE V exp(V x) {
  const auto is_tiny = x < splat(kLowestQuickExp);
  const auto [fraction, power] = exponential(x, hn::IfThenElseZero(is_tiny, splat(32)));
  const V boosted = hn::IfThenZeroElse(x < splat(-104), fraction * power);
  return hn::IfThenElse(x > splat(kHighestExp), splat(kInfinity),
                        boosted * hn::IfThenElse(is_tiny, splat(0x1p-32F), splat(1)));
}

/// x * sigmoid(gate), within 5e-7 relative.
HWY_INLINE V gated(V x, V gate) {
  // At the low end the exponential overflows, so that the quotient is zero.
  const auto [fraction, power] =
      exponential<-1>(clamp(gate, splat(-kHighestExp - 0.25F), splat(-kLowestQuickExp)));
  return x / hn::MulAdd(fraction, power, splat(1));
}

/// `gated` within 2e-4 relative, in half the time.
HWY_INLINE V roughly_gated(V x, V gate) {
  // 2^128 is infinite, so that the quotient is zero.
  const V power = clamp(gate * splat(-std::numbers::log2e_v<float>), splat(-126), splat(128));
  const V shifter = splat(0x1.8p23F + 127);
  const V shifted = power + shifter;
  const V denominator = hn::MulAdd(
      polynomial(power - (shifted - shifter), 1.0F, 0.693282929F, 0.242210979F, 0.0550089318F),
      as_exponent(shifted), splat(1));
  // Only AVX-512's reciprocal has enough bits.
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 ? x * hn::ApproximateReciprocal(denominator)
                                                : x / denominator;
}

/// Within 5e-7 relative.
HWY_INLINE V tanh(V x) {
  const V squared = x * x;
  const V near_zero = hn::MulAdd(
      x * squared, polynomial(squared, -0.333329466F, 0.133207239F, -0.0526717395F, 0.0164374352F),
      x);
  const V decay = quick_exp(hn::Abs(x) * splat(-2));
  const V elsewhere = hn::CopySignToAbs((splat(1) - decay) / (splat(1) + decay), x);
  return hn::IfThenElse(hn::Abs(x) < splat(0.55F), near_zero, elsewhere);
}

/// The normal distribution's probability above |x|. Its logarithm is nearly a parabola, and at 14
/// it is 0.
HWY_INLINE V normal_tail(V x) {
  return quick_exp(polynomial(at_most(hn::Abs(x), splat(14)), -0.693147181F, -0.797896866F,
                              -0.318183292F, -0.0367560797F, 0.00542294478F, -0.000477860571F,
                              1.65465943e-05F));
}

/// Within 3e-7, times |x| where that is above 1. It takes 1 - erf as a polynomial to the power -8,
/// which needs two thirds of the operations of an exponential, and no clamp.
HWY_INLINE V gelu(V x) {
  const V root = polynomial(hn::Abs(x), 1.0F, 0.0997428F, 0.0447007045F, 0.00886441674F,
                            0.000570275472F, 0.000442651479F, -4.82305004e-05F, 1.60379877e-05F);
  const V fourth = (root * root) * (root * root);
  const V half = x * splat(0.5F);
  return hn::MulAdd(hn::Abs(half), splat(1) - (splat(1) / (fourth * fourth)), half);
}

/// Within 1e-6 relative. Near zero it is the Taylor series.
HWY_INLINE V erf(V x) {
  const V series = polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216,
                              -1.0F / 1320, 1.0F / 9360);
  const V elsewhere =
      hn::NegMulAdd(normal_tail(x * splat(std::numbers::sqrt2_v<float>)), splat(2), splat(1));
  return hn::IfThenElse(hn::Abs(x) < splat(0.75F),
                        x * splat(2 * std::numbers::inv_sqrtpi_v<float>) * series,
                        hn::CopySign(elsewhere, x));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE V gelu_gate(V x) { return x * polynomial(x * x, 1.59576912F, 0.0713548163F); }

HWY_INLINE V hard_sigmoid(V x) { return clamp(x + splat(3), splat(0), splat(6)) * splat(1.0F / 6); }

/// Calls `action` with the vector form of one of `kActivations`. Returns false for any other kind.
template <typename Action>
HWY_INLINE bool with_activation(prim::Unary::Kind kind, const Action& action) {
  using prim::Unary;
  switch (kind) {
    case Unary::Tanh: action([](V x) HWY_ATTR { return tanh(x); }); break;
    case Unary::Sigmoid: action([](V x) HWY_ATTR { return gated(splat(1), x); }); break;
    case Unary::Silu: action([](V x) HWY_ATTR { return gated(x, x); }); break;
    case Unary::Gelu: action([](V x) HWY_ATTR { return gelu(x); }); break;
    case Unary::GeluTanh: action([](V x) HWY_ATTR { return gated(x, gelu_gate(x)); }); break;
    case Unary::HardSigmoid: action([](V x) HWY_ATTR { return hard_sigmoid(x); }); break;
    case Unary::HardSwish: action([](V x) HWY_ATTR { return x * hard_sigmoid(x); }); break;
    default: return false;
  }
  return true;
}

/// Applies an epilogue's activation, and then a residual, to `rows` rows of `length` floats. Row k
/// starts at `offset_of(k)`. Each vector's chain of operations is long, so it pays to pass many at
/// once.
template <typename Offsets>
HWY_NOINLINE void activate_rows(const Epilogue& epilogue, const float* residual, float* output,
                                int64_t rows, int64_t length, Offsets offset_of) {
  const std::optional<prim::Unary::Kind> activation = epilogue.activation;
  const bool is_approximate = epilogue.is_approximate;
  const bool multiplies = epilogue.residual_is_factor;
  const auto apply = [&](const auto& function) HWY_ATTR {
    for (int64_t k = 0; k < rows; ++k) {
      const int64_t row = offset_of(k);
      for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR {
        V value = function(load(output + row + at, count));
        if (residual != nullptr) {
          const V other = load(residual + row + at, count);
          value = multiplies ? value * other : value + other;
        }
        store(value, output + row + at, count);
      });
    }
  };
  if (is_approximate && activation == prim::Unary::Silu)
    return apply([](V x) HWY_ATTR { return roughly_gated(x, x); });
  if (is_approximate && activation == prim::Unary::GeluTanh)
    return apply([](V x) HWY_ATTR { return roughly_gated(x, gelu_gate(x)); });
  if (!activation || !with_activation(*activation, apply)) apply([](V x) HWY_ATTR { return x; });
}

/// Splits an epilogue into the part that a kernel applies in registers, which is a residual and
/// then a clamp, and the rest, which it applies to what it has just stored.
struct Finisher {
  float low = -kInfinity;
  float high = kInfinity;
  bool clamps = false;
  const float* early_residual = nullptr;
  const float* late_residual = nullptr;
  const Epilogue* late = nullptr;  ///< Null if nothing is left for later.

  /// A null epilogue does nothing.
  HWY_INLINE Finisher(const Epilogue* epilogue, const float* residual) {
    if (epilogue == nullptr) return;
    low = epilogue->low;
    high = epilogue->high;
    clamps = low != -kInfinity || high != kInfinity;
    (epilogue->residual_comes_last ? late_residual : early_residual) = residual;
    if (epilogue->activation || late_residual != nullptr) late = epilogue;
  }

  HWY_INLINE void finish_and_store(V sum, float* output, int64_t at, int64_t count) const {
    if (early_residual != nullptr) sum = sum + load(early_residual + at, count);
    store(clamp(sum, splat(low), splat(high)), output + at, count);
  }

  /// The same for a block of sums. Row r starts at `offset_of(r)`, and its last vector has `tail`
  /// lanes.
  template <int kRows, int kVectors>
  HWY_INLINE void finish_and_store(V (&sums)[kRows][kVectors], float* output, const auto& offset_of,
                                   int64_t tail) const {
    const auto for_each_sum = [&](const auto& action) HWY_ATTR TAPER_INLINE {
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const int64_t row = offset_of(r);
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          action(sums[r][v], row + (v * kLanes), v == kVectors - 1 ? tail : kLanes);
      }
    };
    if (early_residual != nullptr) {
      for_each_sum([&](V& sum, int64_t at, int64_t count)
                       HWY_ATTR { sum = sum + load(early_residual + at, count); });
    }
    if (clamps) {
      for_each_sum([&](V& sum, int64_t /*at*/, int64_t /*count*/)
                       HWY_ATTR { sum = clamp(sum, splat(low), splat(high)); });
    }
    for_each_sum([&](V& sum, int64_t at, int64_t count)
                     HWY_ATTR { store(sum, output + at, count); });
  }

  bool has_late_epilogue() const { return late != nullptr; }

  /// Applies the rest of the epilogue to rows of `length` floats at these offsets.
  void late_epilogue(float* output, std::span<const int32_t> rows, int64_t length) const {
    activate_rows(*late, late_residual, output, std::ssize(rows), length,
                  [rows](int64_t k) { return rows[k]; });
  }

  /// The same for one row at this offset.
  void late_epilogue_at(int64_t offset, float* output, int64_t length) const {
    Finisher moved = *this;
    if (late_residual != nullptr) moved.late_residual += offset;
    moved.late_epilogue(output + offset, std::array<int32_t, 1>{0}, length);
  }
};

/// Calls `action` with `count`, from 1 to `kMax`, as a `std::integral_constant`.
template <int kMax, typename Action>
HWY_INLINE void with_constant(int64_t count, const Action& action) {
  if constexpr (kMax > 1) {
    if (count < kMax) return with_constant<kMax - 1>(count, action);
  }
  action(std::integral_constant<int, kMax>());
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
