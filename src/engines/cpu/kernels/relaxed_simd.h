// WebAssembly's relaxed SIMD, which Highway does not use. A module with it loads only where the
// engine has it, so the kernels are compiled both with and without.
#pragma once

#include <hwy/highway.h>

#ifdef __wasm_relaxed_simd__

#define TAPER_RELAXED_SIMD 1

// These overloads are preferred to Highway's templates, which multiply and then add.
namespace hwy::HWY_NAMESPACE {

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

}  // namespace hwy::HWY_NAMESPACE

#else
#define TAPER_RELAXED_SIMD 0
#endif
