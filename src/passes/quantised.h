// Rewrites of quantised values, which `optimise`, the engines and the writers share.
#pragma once

#include "graph/quantised.h"
#include "passes/rewrite.h"

namespace taper {

/// A view of a `Dequantise` or a `Discretise` as that primitive on a view, where its blocks allow.
/// A product then finds its quantised operands right before it.
Rewritten view_before_dequantising(Value x);

/// A `Dequantise` of int8 as one of uint8, or the reverse.
Value with_other_sign(Value dequantised);

/// A `Gather` of rows from a quantised table that dequantises only those rows.
Rewritten gather_before_dequantising(Value x);

/// Any of the quantisation primitives as arithmetic, except that `Discretise` is only taken apart
/// into the other two.
Value decompose_quantisation(Value x);

}  // namespace taper
