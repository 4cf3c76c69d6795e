// Building and recognizing quantized values.
#pragma once

#include <optional>

#include "graph/ops.h"

namespace taper {

/// The integer n stands for (n - zero_point) * scale.
struct QuantParams {
  float scale;
  float zero_point;

  auto operator<=>(const QuantParams&) const = default;
};

/// A scale and a zero point for each block of a tensor.
struct QuantTensors {
  Value scale;
  Value zero_point;

  bool operator==(const QuantTensors&) const = default;
};

/// All values of an integer dtype.
Bounds range_of(DType dtype);

Value quantize(Value x, const QuantTensors& quant, const prim::Quantize& op);
Value dequantize(Value x, const QuantTensors& quant);
/// The scale and zero point of a `Quantize` or a `Dequantize`.
inline QuantTensors quant_tensors_of(Value x) { return {x.operand(1), x.operand(2)}; }
/// A per-tensor scale and zero point, at x's rank.
QuantTensors per_tensor_quant(Value x, QuantParams params);

/// The scale and zero point that map `range` onto zero and all of x along some axes. The scale is
/// at least `epsilon`.
QuantTensors choose_quant_tensors(Value x, const Dims& axes, Bounds range, double epsilon);
/// The scale and zero point that a `FakeQuantize` chooses for a block with this min and max, for
/// integers from 0.
QuantParams choose_quant_params(const prim::FakeQuantize& op, float lowest, float highest);

/// Whether floats are zero points from `choose_quant_tensors`, which an integer dtype holds
/// exactly.
bool is_whole(const Graph& graph, NodeId id, DType dtype);

/// The parameters of a `Quantize` to 8 bits or a `Dequantize` from them, if one positive scale and
/// one zero point of that dtype serve all elements in every call.
std::optional<QuantParams> quant_params_of(const Graph& graph, NodeId id);
inline std::optional<QuantParams> quant_params_of(Value x) {
  return quant_params_of(x.builder().graph(), x.id());
}

}  // namespace taper
