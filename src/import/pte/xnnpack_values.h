// What the values of an XNNPACK payload stand for, quantized or not.
#pragma once

#include "import/pte/xnnpack_nodes.h"

namespace taper::xnn {

/// Of a tensor that holds the value at the payload's border.
DType dtype_of(const TensorValue& value);

/// A constant as floats.
Value lift_constant(const TensorValue& value, Builder& builder);

/// Floats as the value holds them, and back. A dynamically quantized value stays float32.
Lifted encode(Lifted x, const TensorValue& value);
Lifted decode(Lifted x, const TensorValue& value);

}  // namespace taper::xnn
