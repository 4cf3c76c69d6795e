// Better forms of some of Highway's operations for WebAssembly. As plain functions, they are
// preferred to its templates.
#pragma once

#include <hwy/highway.h>

/// A module with relaxed SIMD loads only where the engine has it, so the kernels are compiled both
/// with and without.
#ifdef __wasm_relaxed_simd__
#define TAPER_RELAXED_SIMD 1
#else
#define TAPER_RELAXED_SIMD 0
#endif

#if HWY_ARCH_WASM
// NOLINTBEGIN(readability-identifier-naming): the names are Highway's.
namespace hwy::HWY_NAMESPACE {

/// LLVM leaves a vector constant inside a loop, and V8 then builds it there with three
/// instructions. What LLVM takes for a variable it hoists.
template <typename T>
HWY_API T hoisted(T value) {
  if (__builtin_constant_p(value) && value != 0) asm("" : "+r"(value));
  return value;
}

HWY_API Vec128<float> Set(Full128<float> /*tag*/, float value) {
  return {wasm_f32x4_splat(hoisted(value))};
}
HWY_API Vec128<int32_t> Set(Full128<int32_t> /*tag*/, int32_t value) {
  return {wasm_i32x4_splat(hoisted(value))};
}

#if TAPER_RELAXED_SIMD
// Highway multiplies and then adds.
HWY_API Vec128<float> MulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}
HWY_API Vec128<float> NegMulAdd(Vec128<float> a, Vec128<float> b, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}
HWY_API Vec128<double> MulAdd(Vec128<double> a, Vec128<double> b, Vec128<double> sum) {
  return {wasm_f64x2_relaxed_madd(a.raw, b.raw, sum.raw)};
}
HWY_API Vec128<double> NegMulAdd(Vec128<double> a, Vec128<double> b, Vec128<double> sum) {
  return {wasm_f64x2_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}
#endif

}  // namespace hwy::HWY_NAMESPACE
// NOLINTEND(readability-identifier-naming)
#endif
