#include "engines/openvino/ir/layers.h"

#include "graph/ops.h"

namespace taper::openvino {

bool Site::is_all(size_t k, double value) const {
  return splat_value(graph, node.operands[k]) == value;
}

Port Site::pair(const char* type, Port a, Port b, std::optional<DType> dtype) const {
  return add({type, 1, {{"auto_broadcast", "numpy"}}, dtype}, {a, b});
}

Port Site::select(Port condition, Port if_true, Port if_false) const {
  // The CPU plugin makes bytes of some bools, and then finds that the two types differ.
  if (if_true.dtype == DType::Bool) {
    return convert(
        select(condition, convert(if_true, DType::Int32), convert(if_false, DType::Int32)),
        DType::Bool);
  }
  return add({"Select", 1, {{"auto_broadcast", "numpy"}}, if_true.dtype},
             {condition, if_true, if_false});
}

Port Site::convert(Port x, DType dtype) const {
  if (x.dtype == dtype) return x;
  // A bool is a byte to the CPU plugin, whose `Convert` would keep 2 and drop 0.5.
  if (dtype == DType::Bool) return pair("NotEqual", x, network.scalar(x.dtype, 0), DType::Bool);
  return add({"Convert", 1, {{"destination_type", dtype}}, dtype}, {x});
}

/// Veltkamp's splitting. Large values are scaled down, so that its product stays finite.
Port Site::round_to_bfloat16(Port x) const {
  const auto number = [&](double value) { return network.scalar(DType::Float32, value); };
  x = convert(x, DType::Float32);
  const Port is_large = pair("Less", number(1), add({"Abs"}, {x}), DType::Bool);
  const Port scale = select(is_large, number(0x1p-17), number(1));
  const Port scaled = pair("Multiply", x, scale);
  const Port spread = pair("Multiply", scaled, number(0x1p16 + 1));
  const Port head = pair("Subtract", spread, pair("Subtract", spread, scaled));
  return convert(select(is_nan(head), x, pair("Divide", head, scale)), DType::BFloat16);
}

Port Site::reshape(Port x, const Shape& shape) const {
  return add({"Reshape", 1, {{"special_zero", "false"}}}, {x, sizes.vector(shape)});
}

}  // namespace taper::openvino
