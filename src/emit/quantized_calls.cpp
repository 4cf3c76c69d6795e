#include "emit/quantized_calls.h"

#include "base/layout.h"
#include "formats/pte.h"
#include "graph/quantized_weights.h"
#include "passes/uneven_levels.h"

namespace taper::emit {
namespace {

constexpr prim::Unpack kExecuTorchNibbles{4, true};

std::optional<KernelCall> lookup_call(const Graph& graph, const Node& node) {
  const Node& table = graph[node.operands[0]];
  const Node& integers = graph[table.operands[0]];
  const Shape& blocks = graph[table.operands[1]].type.shape;
  const bool is_symmetric = splat_value(graph, table.operands[2]) == 0;
  if (blocks[0] != table.type.shape[0] ||
      (!is_symmetric && graph[table.operands[2]].type.shape != blocks))
    return std::nullopt;
  const bool is_packed = integers.op == kExecuTorchNibbles;
  const int64_t half_range = is_packed ? 8 : 128;
  return KernelCall{is_packed ? "quantized_decomposed::embedding_4bit.out"
                              : "quantized_decomposed::embedding_byte.out",
                    {TensorArgument{is_packed ? integers.operands[0] : table.operands[0]},
                     TensorArgument{table.operands[1]},
                     is_symmetric ? KernelArgument() : TensorArgument{table.operands[2]},
                     -half_range, half_range - 1, TensorArgument{node.operands[1]}}};
}

std::optional<KernelCall> conversion_call(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* quantize = node.op.as<prim::Quantize>();
  const DType dtype = graph[quantize != nullptr ? id : node.operands[0]].type.dtype;
  if (element_size(dtype) != 1) return std::nullopt;
  KernelCall call{quantize != nullptr ? "quantized_decomposed::quantize_per_"
                                      : "quantized_decomposed::dequantize_per_",
                  {TensorArgument{node.operands[0]}}};
  KernelArgument result_dtype;
  if (const std::optional<QuantParams> quant_params = quant_params_of(graph, id)) {
    call.op += "tensor.out";
    call.arguments.insert(call.arguments.end(), {double{quant_params->scale},
                                                 static_cast<int64_t>(quant_params->zero_point)});
  } else {
    const Shape& blocks = graph[node.operands[1]].type.shape;
    if (node.is_constant || blocks.empty() || graph[node.operands[2]].type.shape != blocks ||
        !is_whole(graph, node.operands[2], DType::Int64))
      return std::nullopt;
    if (element_count(blocks) == 1) {
      call.op += "tensor.Tensor_out";
    } else if (blocks.back() == 1 &&
               std::equal(blocks.begin(), blocks.end() - 1, node.type.shape.begin())) {
      call.op += "token.out";
      result_dtype = int64_t{pte::dtype_code(DType::Float32)};
    } else {
      return std::nullopt;
    }
    call.arguments.insert(call.arguments.end(), {TensorArgument{node.operands[1], DType::Float64},
                                                 TensorArgument{node.operands[2], DType::Int64}});
  }
  const Bounds range =
      quantize != nullptr ? Bounds{quantize->low, quantize->high} : range_of(dtype);
  call.arguments.insert(call.arguments.end(),
                        {range.min, range.max, int64_t{pte::dtype_code(dtype)}});
  if (quantize == nullptr) call.arguments.push_back(result_dtype);
  return call;
}

/// An output layer that is tied to an embedding must end in the same nodes, to be stored once.
Value permuted_in_place(Value x, const Dims& order) {
  if (const auto* stored = x.as<prim::Constant>())
    return x.builder().constant(view_of(stored->tensor, Layout::of(stored->tensor).permute(order)),
                                stored->name);
  if (const auto* first = x.as<prim::Permute>())
    return permute(x.operand(0), permuted(first->order, order));
  return permute(x, order);
}

/// A matrix with its channels in rows, as `lookup_call` takes it.
Value as_table(Value matrix) {
  const std::optional<QuantizedWeight> weight =
      QuantizedWeight::of(matrix.builder().graph(), matrix.id(), 0);
  if (!weight) return matrix;
  Value integers = matrix.operand(0);
  if (weight->k_size() % 2 == 0 && weight->fits_in_nibbles())
    integers = matrix.builder().add(kExecuTorchNibbles,
                                    {pack_nibbles(integers, kExecuTorchNibbles.high_first)});
  const Shape blocks = {weight->channels(), weight->groups()};
  const Value zero_point = matrix.operand(2);
  return dequantize(integers, {expand(matrix.operand(1), blocks),
                               weight->is_symmetric() ? zero_point : expand(zero_point, blocks)});
}

/// Rows of a quantized matrix that has its channels in rows.
Value look_up(Value matrix, Value indices) {
  const bool is_uneven = matrix.operand(0).node().op == prim::Unpack{4, true, true} &&
                         splat_value(matrix.operand(2)) == 0;
  const Value table = as_table(matrix);
  return is_uneven ? spell_uneven_rows(table, indices) : gather(table, 0, {indices});
}

/// Only the kernels for embeddings take groups, or 4 bits. So a weight is looked up, row by row.
Value as_lookup(Value weight) {
  const Graph& graph = weight.builder().graph();
  if (weight.rank() < 2 || quant_params_of(weight)) return weight;
  // A matmul's weight has its channels last, and a convolution's first, unless it is transposed.
  for (const int64_t axis : weight.rank() == 2 ? Dims{1, 0} : Dims{0, 1}) {
    if (!QuantizedWeight::of(graph, weight.id(), axis)) continue;
    Dims order = identity_order(weight.rank());
    std::swap(order[0], order[axis]);
    const auto rows = [&](size_t k) {
      return flatten(permuted_in_place(weight.operand(k), order), 1, -1);
    };
    const Value table = dequantize(rows(0), {rows(1), rows(2)});
    const Value all = look_up(table, iota(weight.builder(), table.size(0)));
    return permute(reshape(all, permuted(weight.shape(), order)), order);
  }
  return weight;
}

}  // namespace

bool is_row_lookup(const Graph& graph, const Node& node) {
  return node.op == prim::Gather{0, false} && node.operands.size() == 2 &&
         graph[node.operands[0]].type.rank() == 2 &&
         QuantizedWeight::of(graph, node.operands[0], 0);
}

std::optional<KernelCall> quantized_call(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op.is<prim::Quantize, prim::Dequantize>()) return conversion_call(graph, id);
  return is_row_lookup(graph, node) ? lookup_call(graph, node) : std::nullopt;
}

bool is_stored_quantized(const Graph& graph, NodeId id) {
  while (graph[id].op.is<prim::Permute, prim::Reshape, prim::Slice, prim::Cast>())
    id = graph[id].operands[0];
  return (!graph[id].op.is<prim::Quantize>() && quantized_call(graph, id)) ||
         spells_uneven_levels(graph, id);
}

Rewritten lower_quantized_weights(Value x) {
  Values operands = x.operands();
  if (is_row_lookup(x.builder().graph(), x.node())) {
    const Value rows = look_up(operands[0], operands[1]);
    return rows == x ? Rewritten() : rows;
  }
  for (Value& operand : operands) {
    if (operand.is_constant() && operand.as<prim::Dequantize>() != nullptr)
      operand = as_lookup(operand);
  }
  return operands == x.operands() ? Rewritten() : x.builder().add(x.node().op, operands);
}

}  // namespace taper::emit
