// Floats to bytes and back.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/conversions.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

void quantize_row(const float* x, const Quantizer& rounding, std::span<uint8_t> out) {
  const Rounder rounder(rounding.range());
  const V unit = splat(1 / rounding.affine.scale);
  int64_t at = 0;
  for (; at + kVectorBytes <= std::ssize(out); at += kVectorBytes) {
    V steps[4];
    TAPER_UNROLL
    for (int v = 0; v < 4; ++v) steps[v] = load(x + at + (v * kLanes)) * unit;
    rounder.store_row(steps, out.data() + at, kVectorBytes);
  }
  for_each_vector(std::ssize(out) - at, [&](int64_t k, int64_t count) HWY_ATTR {
    const V steps[] = {load(x + at + k, count) * unit};
    rounder.store_row(steps, out.data() + at + k, count);
  });
}

void dequantize_row(const uint8_t* x, QuantParams affine, std::span<float> out) {
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    store((load_bytes(x + at, count) - splat(affine.zero_point)) * splat(affine.scale),
          out.data() + at, count);
  });
}

QuantParams span_block(const prim::FakeQuantize& op, std::span<const float> block) {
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
HWY_EXPORT(span_block);

void quantize_floats(const float* x, const Quantizer& rounding, std::span<uint8_t> out) {
  HWY_DYNAMIC_DISPATCH(quantize_row)(x, rounding, out);
}

void dequantize_bytes(const uint8_t* x, QuantParams affine, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(dequantize_row)(x, affine, out);
}

QuantParams dynamic_quant_params(const prim::FakeQuantize& op, std::span<const float> block) {
  return HWY_DYNAMIC_DISPATCH(span_block)(op, block);
}

}  // namespace taper::cpu
#endif
