#include "emit/kernel_calls.h"

#include <algorithm>
#include <limits>

#include "base/check.h"
#include "base/elements.h"
#include "emit/emit.h"
#include "emit/quantized_calls.h"
#include "formats/pte.h"

namespace taper::emit {
namespace {

using namespace prim;

constexpr std::monostate kNone;
constexpr int64_t kOne = 1;

Dims each(const std::vector<Window>& windows, int64_t Window::* field) {
  Dims values;
  for (const Window& window : windows) values.push_back(window.*field);
  return values;
}

bool has_factors(const Resize& resize) {
  return !resize.align_corners &&
         std::ranges::any_of(resize.factors, [](double factor) { return factor > 0; });
}

class Calls {
 public:
  Calls(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  KernelCall operator()(const auto& /*other*/) const {
    unsupported("ExecuTorch has no portable kernel for {}", node_.op.name());
  }

  KernelCall operator()(const Iota& op) const { return {"arange.out", {op.length}}; }
  KernelCall operator()(const SizeValue& op) const { return {"scalar_tensor.out", {op.size}}; }

  KernelCall operator()(const Random& op) const {
    return {op.normal ? "randn.out" : "rand.out", {op.type.shape}};
  }

  KernelCall operator()(const Unary& op) const {
    if (op.kind == Unary::Gelu || op.kind == Unary::GeluTanh)
      return {"gelu.out", {in(0), op.kind == Unary::Gelu ? std::string("none") : "tanh"}};
    if (op.kind == Unary::Not)
      return {node_.type.dtype == DType::Bool ? "logical_not.out" : "bitwise_not.out", {in(0)}};
    return {fmt::format("{}.out", to_string(op.kind)), {in(0)}};
  }

  KernelCall operator()(const Binary& op) const {
    const auto plain = [&](const char* name) { return KernelCall{name, {in(0), in(1)}}; };
    switch (op.kind) {
      case Binary::Add: return {"add.out", {in(0), in(1), kOne}};
      case Binary::Sub: return {"sub.out", {in(0), in(1), kOne}};
      case Binary::Mul: return plain("mul.out");
      case Binary::Div: return plain("div.out");
      case Binary::FloorDiv: return {"div.out_mode", {in(0), in(1), std::string("floor")}};
      case Binary::TruncDiv: return {"div.out_mode", {in(0), in(1), std::string("trunc")}};
      case Binary::Mod: return plain("remainder.Tensor_out");
      case Binary::Fmod: return plain("fmod.Tensor_out");
      case Binary::Atan2: return plain("atan2.out");
      case Binary::ShiftLeft: return plain("bitwise_left_shift.Tensor_out");
      case Binary::ShiftRight: return plain("bitwise_right_shift.Tensor_out");
      case Binary::Pow: return plain("pow.Tensor_Tensor_out");
      case Binary::Min: return plain("minimum.out");
      case Binary::Max: return plain("maximum.out");
      case Binary::And: return plain("bitwise_and.Tensor_out");
      case Binary::Or: return plain("bitwise_or.Tensor_out");
      case Binary::Xor: return plain("bitwise_xor.Tensor_out");
      case Binary::Equal: return plain("eq.Tensor_out");
      case Binary::NotEqual: return plain("ne.Tensor_out");
      case Binary::Less: return plain("lt.Tensor_out");
      case Binary::LessEqual: break;
    }
    return plain("le.Tensor_out");
  }

  KernelCall operator()(const Clamp& op) const {
    if (op == Clamp{0, std::numeric_limits<double>::infinity()}) return {"relu.out", {in(0)}};
    return {"clamp.out", {in(0), op.low, op.high}};
  }

  KernelCall operator()(const Select& /*op*/) const {
    return {"where.self_out", {in(0), in(1), in(2)}};
  }
  KernelCall operator()(const Cast& /*op*/) const {
    return {"_to_copy.out", {in(0), false, kNone}};
  }

  KernelCall operator()(const Bitcast& op) const {
    return {.op = "view_copy.dtype_out",
            .arguments = {in(0), int64_t{pte::dtype_code(op.dtype)}},
            .is_in_executorch = false};
  }

  KernelCall operator()(const Reduce& op) const {
    if (op.kind == Reduce::Sum) return {"sum.IntList_out", {in(0), op.axes, true, kNone}};
    if (op.kind == Reduce::Product) return {"prod.int_out", {in(0), op.axes[0], true, kNone}};
    if (op.kind == Reduce::Mean) return {"mean.out", {in(0), op.axes, true, kNone}};
    return {op.kind == Reduce::Min ? "amin.out" : "amax.out", {in(0), op.axes, true}};
  }

  KernelCall operator()(const ArgReduce& op) const {
    return {op.largest ? "argmax.out" : "argmin.out", {in(0), op.axis, true}};
  }

  KernelCall operator()(const CumSum& op) const { return {"cumsum.out", {in(0), op.axis, kNone}}; }

  KernelCall operator()(const Sort& op) const {
    return {"topk.values",
            {in(0), op.count, op.axis, op.descending, op.kind != Sort::UnsortedTop},
            {Discarded{{type(0).dtype, node_.type.shape}}, Result{}}};
  }

  KernelCall operator()(const Softmax& op) const {
    return {op.kind == Softmax::Log ? "_log_softmax.out" : "_softmax.out", {in(0), op.axis, false}};
  }

  KernelCall operator()(const Norm& op) const {
    Discarded statistic{node_.type};
    statistic.type.shape.back() = 1;
    return {"native_layer_norm.out",
            {in(0), Shape{node_.type.shape.back()}, unless_all(1, 1), unless_all(2, 0), op.epsilon},
            {Result{}, statistic, statistic}};
  }

  KernelCall operator()(const MatMul& /*op*/) const {
    return {.op = node_.type.rank() == 2 ? "mm.out" : "bmm.out",
            .arguments = {in(0), in(1)},
            .needs_zeros = type(0).shape.back().bounds().min <= 0};
  }
  KernelCall operator()(const Convolution& op) const {
    return convolution(op.windows, op.groups, false);
  }
  KernelCall operator()(const TransposedConvolution& op) const {
    return convolution(op.windows, op.groups, true);
  }

  KernelCall operator()(const Pool& op) const {
    const Dims sizes = each(op.windows, &Window::size);
    const Dims strides = each(op.windows, &Window::stride);
    const Dims padding = each(op.windows, &Window::pad_before);
    if (op.kind == Pool::Mean || op.kind == Pool::PaddedMean) {
      return {"avg_pool2d.out",
              {in(0), sizes, strides, padding, op.ceil, op.kind == Pool::PaddedMean, kNone}};
    }
    KernelCall call{"max_pool2d_with_indices.out",
                    {in(0), sizes, strides, padding, each(op.windows, &Window::dilation), op.ceil},
                    {Discarded{{type(0).dtype, node_.type.shape}},
                     Discarded{{DType::Int64, node_.type.shape}}}};
    call.outs[op.kind == Pool::Max ? 0 : 1] = Result{};
    return call;
  }

  KernelCall operator()(const Resize& op) const {
    if (op.kind == Resize::Area) return {"_adaptive_avg_pool2d.out", {in(0), op.sizes}};
    KernelArgument sizes = op.sizes;
    KernelArgument factors = op.factors;
    (has_factors(op) ? sizes : factors) = kNone;
    if (op.kind == Resize::Nearest) return {"upsample_nearest2d.vec_out", {in(0), sizes, factors}};
    return {"upsample_bilinear2d.vec_out", {in(0), sizes, op.align_corners, factors}};
  }

  KernelCall operator()(const Composite& /*op*/) const { return {"clone.out", {in(0), kNone}}; }
  KernelCall operator()(const Reshape& op) const { return {"view_copy.out", {in(0), op.shape}}; }
  KernelCall operator()(const Permute& op) const { return {"permute_copy.out", {in(0), op.order}}; }
  KernelCall operator()(const Expand& op) const {
    return {"expand_copy.out", {in(0), op.shape, false}};
  }

  KernelCall operator()(const Slice& op) const {
    if (op.step < 0) return {"flip.out", {in(0), Dims{op.axis}}};
    return {"slice_copy.Tensor_out",
            {in(0), op.axis, op.start, end_of(op.start, op.length, op.step), op.step}};
  }

  KernelCall operator()(const Update& op) const {
    return {"slice_scatter.out",
            {in(0), in(1), op.axis, op.start, end_of(op.start, type(1).shape[op.axis], op.step),
             op.step}};
  }

  KernelCall operator()(const Concat& op) const {
    return {"cat.out", {TensorListArgument{node_.operands}, op.axis}};
  }

  KernelCall operator()(const Pad& op) const {
    Shape amounts;
    for (int64_t axis = node_.type.rank() - 1; axis >= 0; --axis)
      amounts.insert(amounts.end(), {op.before[axis], op.after[axis]});
    if (is_float(node_.type.dtype)) return {"constant_pad_nd.out", {in(0), amounts, op.value}};
    return {"constant_pad_nd.out", {in(0), amounts, truncate_to_integer(op.value)}};
  }

  KernelCall operator()(const Gather& op) const {
    if (op.wraps) return {"index.Tensor_out", {in(0), subscripts(op.axis, 1)}};
    if (op.axis == 0 && type(0).rank() == 2)
      return {"embedding.out", {in(0), in(1), -kOne, false, false}};
    return {"index_select.out", {in(0), op.axis, in(1)}};
  }

  KernelCall operator()(const Scatter& op) const {
    return {"index_put.out", {in(0), subscripts(op.axis, 2), in(1), op.adds}};
  }

 private:
  TensorArgument in(size_t index) const { return {node_.operands[index]}; }
  const TensorType& type(size_t index) const { return graph_[node_.operands[index]].type; }

  /// None in place of an operand that repeats the number which the kernel assumes without it.
  KernelArgument unless_all(size_t index, double assumed) const {
    const Node* source = &graph_[node_.operands[index]];
    if (source->op.is<Expand>()) source = &graph_[source->operands[0]];
    const auto* constant = source->op.as<Constant>();
    if (constant != nullptr && constant->tensor.element_count() == 1 &&
        widen<double>(constant->tensor)[0] == assumed)
      return kNone;
    return in(index);
  }

  static Size end_of(const Size& start, const Size& length, int64_t step) {
    return max(start + ((length - 1) * step) + 1, start);
  }

  TensorListArgument subscripts(int64_t axis, int64_t first_index) const {
    std::vector<NodeId> nodes(axis, -1);
    nodes.insert(nodes.end(), node_.operands.begin() + first_index, node_.operands.end());
    return {nodes, true};
  }

  KernelCall convolution(const std::vector<Window>& windows, int64_t groups,
                         bool transposed) const {
    Dims output_padding;
    for (const Window& window : windows)
      output_padding.push_back(window.pad_before - window.pad_after);
    return {"convolution.out",
            {in(0), in(1), unless_all(2, 0), each(windows, &Window::stride),
             each(windows, &Window::pad_before), each(windows, &Window::dilation), transposed,
             output_padding, groups}};
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

KernelCall kernel_call(const Graph& graph, NodeId id) {
  if (std::optional<KernelCall> call = quantized_call(graph, id)) return std::move(*call);
  return graph[id].op.visit(Calls(graph, graph[id]));
}

bool is_in_executorch(const Graph& graph, NodeId id) {
  return kernel_call(graph, id).is_in_executorch;
}

bool has_kernel_in_place(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op.as<Scatter>()->adds || node.operands.size() != 3) return false;
  const Node& index = graph[node.operands[2]];
  if (index.type.rank() != 1 || index.op != Binary{Binary::Max}) return false;
  const auto* floor = graph[index.operands[1]].op.as<Constant>();
  return floor != nullptr && widen<int64_t>(floor->tensor) == Dims{0};
}

bool has_kernel(const Resize& resize, const Shape& input) {
  if (input.size() != 4 || resize.kind == Resize::NearestExact || resize.kind == Resize::Cubic)
    return false;
  // The kernels take sizes or factors, never both.
  for (size_t k = 0; has_factors(resize) && k < resize.sizes.size(); ++k) {
    if (!input[k + 2].is_fixed() || !resize.sizes[k].is_fixed()) {
      const int64_t whole = truncate_to_integer(resize.factors[k]);
      if (static_cast<double>(whole) == resize.factors[k] &&
          resize.sizes[k] == input[k + 2] * whole)
        continue;
      return false;
    }
    const int64_t size = input[k + 2].value();
    if (resize.sizes[k] != truncate_to_integer(static_cast<double>(size) * resize.factors[k]))
      return false;
    // PyTorch copies an axis that keeps its size, whatever the factor.
    if (resize.sizes[k] == size && resize.factors[k] != 1) return false;
  }
  return true;
}

}  // namespace taper::emit
