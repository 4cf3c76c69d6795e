// Vectors of floats from float16 and bfloat16.
// Highway includes this once for each instruction set.
#if defined(TAPER_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_HALVES_INL_H
#undef TAPER_HALVES_INL_H
#else
#define TAPER_HALVES_INL_H
#endif

#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

inline HWY_NOINLINE V load_slowly(DType dtype, const uint16_t* from, int64_t count) {
  std::array<float, kLanes> lanes{};
  widen_run(dtype, from, std::span(lanes).first(std::min(count, kLanes)));
  return load(lanes.data());
}

/// Without an instruction for it. No float on the way is subnormal, which would be slow.
HWY_INLINE V widen_float16(const uint16_t* from) {
  const hn::RebindToSigned<Floats> words;
  const auto word = [&](int32_t value) HWY_ATTR { return hn::Set(words, value); };
  const auto bits = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint16_t, Floats>(), from));
  const auto size = bits & word(0x7FFF);
  // The largest exponent becomes a float's largest, so infinities and NaN stay what they are.
  const V normal =
      hn::BitCast(kFloats, hn::ShiftLeft<13>(size) + word(224 << 23)) * splat(0x1p-112F);
  // The last bit of 0.5 is worth 2^-24, as a subnormal float16's is.
  const V subnormal = hn::BitCast(kFloats, size | word(126 << 23)) - splat(0.5F);
  return hn::IfThenElse(hn::RebindMask(kFloats, size < word(0x400)), subnormal, normal) |
         hn::BitCast(kFloats, hn::ShiftLeft<16>(bits ^ size));
}

/// As `load`, from element `at` of an array of any float type but float64.
template <DType kType>
HWY_INLINE V load_as(const void* array, int64_t at, int64_t count = kLanes) {
  if constexpr (kType == DType::Float32) {
    return load(static_cast<const float*>(array) + at, count);
  } else {
    const uint16_t* from = static_cast<const uint16_t*>(array) + at;
    if (count < kLanes || (kType == DType::Float16 && !kWidensFloat16))
      return load_slowly(kType, from, count);
    if constexpr (kType == DType::Float16 && HWY_ARCH_WASM) {
      return widen_float16(from);
    } else if constexpr (kType == DType::Float16) {
      return hn::PromoteTo(kFloats,
                           hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
    } else {
      const auto bits = hn::LoadU(hn::Rebind<uint16_t, Floats>(), from);
      return hn::BitCast(kFloats,
                         hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToSigned<Floats>(), bits)));
    }
  }
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
