// Quantized weights, as layers that OpenVINO does not fold into floats when it compiles a model.
#pragma once

#include "openvino/translate/layers.h"

namespace taper::openvino {

/// A matmul's quantized weight as [N, K]. Nothing for any other right operand.
std::optional<Port> quantized_rows(const Site& matmul);

/// The same for a constant that any other layer reads, in its own shape. OpenVINO dequantizes it
/// once, as it loads the model.
std::optional<Port> quantized_constant(const Site& constant, NodeId id);

}  // namespace taper::openvino
