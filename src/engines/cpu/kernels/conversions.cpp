// Quantizes floats to uint8, and dequantizes them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/conversions.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

void quantize_row(const float* x, const Quantizer& quantizer, std::span<uint8_t> out) {
  const Rounder rounder(quantizer.range());
  const V unit = splat(1 / quantizer.params.scale);
  int64_t at = 0;
  for (; at + kVectorBytes <= std::ssize(out); at += kVectorBytes) {
    V scaled[4];
    TAPER_UNROLL
    for (int v = 0; v < 4; ++v) scaled[v] = load(x + at + (v * kLanes)) * unit;
    rounder.store_row(scaled, out.data() + at, kVectorBytes);
  }
  for_each_vector(std::ssize(out) - at, [&](int64_t k, int64_t count) HWY_ATTR {
    const V scaled[] = {load(x + at + k, count) * unit};
    rounder.store_row(scaled, out.data() + at + k, count);
  });
}

void dequantize_row(const uint8_t* x, QuantParams params, std::span<float> out) {
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    store((load_bytes(x + at, count) - splat(params.zero_point)) * splat(params.scale),
          out.data() + at, count);
  });
}

QuantParams block_quant_params(const prim::FakeQuantize& op, std::span<const float> block) {
  V lowest = splat(0);
  V highest = splat(0);
  V poison = splat(0);  // NaN once an element is not finite.
  for_each_vector(std::ssize(block), [&](int64_t at, int64_t count) HWY_ATTR {
    const V x = load(block.data() + at, count);
    lowest = hn::Min(lowest, x);
    highest = hn::Max(highest, x);
    poison = poison + (x * splat(0));
  });
  return choose_quant_params(op, sum_of_lanes(poison) - max_of_lanes(hn::Neg(lowest)),
                             max_of_lanes(highest));
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(quantize_row);
HWY_EXPORT(dequantize_row);
HWY_EXPORT(block_quant_params);

void quantize_floats(const float* x, const Quantizer& quantizer, std::span<uint8_t> out) {
  HWY_DYNAMIC_DISPATCH(quantize_row)(x, quantizer, out);
}

void dequantize_uint8(const uint8_t* x, QuantParams params, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(dequantize_row)(x, params, out);
}

QuantParams dynamic_quant_params(const prim::FakeQuantize& op, std::span<const float> block) {
  return HWY_DYNAMIC_DISPATCH(block_quant_params)(op, block);
}

}  // namespace taper::cpu
#endif
