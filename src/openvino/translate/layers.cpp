#include "openvino/translate/layers.h"

#include <algorithm>

#include "graph/ops.h"

namespace taper::openvino {
namespace {

bool ends_matmul(const Graph& graph, NodeId id, int steps = 4) {
  const Node& node = graph[id];
  if (node.op.is<prim::Convolution, prim::TransposedConvolution, prim::MatMul>()) return true;
  if (steps == 0 || !node.op.is<prim::Binary, prim::Reshape>()) return false;
  return std::ranges::any_of(
      node.operands, [&](NodeId operand) { return ends_matmul(graph, operand, steps - 1); });
}

bool ends_layer(const Graph& graph, NodeId id, int steps = 8) {
  const Node& node = graph[id];
  if (ends_matmul(graph, id)) return true;
  return steps > 0 && node.op.is<prim::Unary, prim::Clamp, prim::Pool, prim::Concat, prim::Pad>() &&
         ends_layer(graph, node.operands[0], steps - 1);
}

}  // namespace

bool Site::follows_matmul() const { return ends_matmul(graph, node.operands[0]); }
bool Site::follows_layer() const { return ends_layer(graph, node.operands[0]); }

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
