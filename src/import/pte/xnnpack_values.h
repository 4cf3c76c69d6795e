// What the values of an XNNPACK payload stand for, quantized or not.
#pragma once

#include "import/pte/xnnpack_nodes.h"

namespace taper::xnn {

/// The dtype of a tensor that holds the value at the payload's border.
DType dtype_of(const TensorValue& value);

/// A constant as floats.
Value import_constant(const TensorValue& value, Builder& builder);

/// Floats as the value holds them, and back. A dynamically quantized value stays float32.
Imported encode(Imported x, const TensorValue& value);
Imported decode(Imported x, const TensorValue& value);

}  // namespace taper::xnn
