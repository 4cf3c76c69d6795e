#include "engines/cpu/kernels/wasm_host.h"

#ifdef __wasm__
#include <wasm_simd128.h>

#include <cmath>
#endif

namespace taper::cpu {

// The operands are volatile, so that no compiler on the way folds these by its own rules.
WasmHost wasm_host() {
  WasmHost host;
#ifdef __wasm__
  const volatile float zero = 0;
  const volatile float infinity = INFINITY;
  host.is_x86 = std::signbit(zero * infinity);  // Only its default NaN is negative.
#endif
#ifdef __wasm_relaxed_simd__
  const volatile int8_t lowest = -128;
  const v128_t bytes = wasm_i8x16_splat(lowest);
  const v128_t pairs = wasm_i16x8_relaxed_dot_i8x16_i7x16(bytes, wasm_u8x16_splat(129));
  const v128_t words = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(bytes, bytes, wasm_i32x4_splat(0));
  if (wasm_i16x8_extract_lane(pairs, 0) == INT16_MIN) host.byte_products = ByteProducts::Unsigned;
  if (wasm_i32x4_extract_lane(words, 0) == 4 * 128 * 128) host.byte_products = ByteProducts::Signed;
#endif
  return host;
}

}  // namespace taper::cpu
