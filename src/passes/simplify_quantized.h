// Rewrites of quantized values, which `optimize`, the engines and the writers share.
#pragma once

#include "graph/quant_params.h"
#include "passes/rewrite.h"

namespace taper {

/// A view of a `Dequantize` or a `FakeQuantize` as that primitive on a view, where its blocks
/// allow. A matmul then finds its quantized operands right before it.
Rewritten view_before_dequantizing(Value x);

/// A `Dequantize` of int8 as one of uint8, or the reverse.
Value with_other_sign(Value dequantized);

/// A `Gather` of rows from a quantized table that dequantizes only those rows.
Rewritten gather_before_dequantizing(Value x);

/// Any of the quantization primitives as arithmetic, except that `FakeQuantize` is only taken apart
/// into the other two.
Value decompose_quantization(Value x);

}  // namespace taper
