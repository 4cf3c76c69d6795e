// What the processor under a WebAssembly engine is like, as its results show.
#pragma once

#include <cstdint>

namespace taper::cpu {

/// How relaxed SIMD's dot products treat the bytes of their second operand. The standard leaves
/// that open for bytes above 127, but it is fixed for an engine on one processor.
enum class ByteProducts : uint8_t {
  Unusable,
  Unsigned,  ///< As x86's `maddubs`.
  Signed,    ///< As Arm's `sdot`, with no overflow on the way.
};

struct WasmHost {
  bool is_x86 = false;
  ByteProducts byte_products = ByteProducts::Unusable;
};

/// Outside WebAssembly it has the defaults.
WasmHost wasm_host();

}  // namespace taper::cpu
