#include "emit/delegates/vulkan/operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/elements.h"
#include "base/layout.h"
#include "emit/delegates/vulkan/quantized_operators.h"
#include "emit/quantized_calls.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {
namespace {

using namespace prim;

constexpr int64_t kOne = 1;
constexpr int64_t kLastAxis = -1;

/// Some shaders pass integers through floats, which are exact up to here.
constexpr int64_t kLargestExactInteger = 1 << 24;

class Operators {
 public:
  Operators(const Graph& graph, NodeId id, const Specs& specs)
      : graph_(graph), id_(id), node_(graph[id]), specs_(specs) {}

  Choice operator()(const auto& /*other*/) const { return lacking(); }

  Choice operator()(const Iota& op) const {
    if (op.length.bounds().max > kLargestExactInteger) return Refusal{"the range is too long"};
    return call("arange.start_step", Accepts::Buffer,
                {int64_t{0}, op.length, kOne, kNone, kNone, kNone, kNone});
  }

  Choice operator()(const Unary& op) const {
    if (node_.type.rank() > kFourAxes) return too_many_axes();
    if (op.kind == Unary::Not && type(0).dtype == DType::Bool)
      return call("bitwise_not.default", Accepts::Buffer, {in(0)});
    if (!takes_floats()) return lacking_for_type();
    switch (op.kind) {
      case Unary::Gelu:
        // The approximation's error of 5e-4 is that of rounding to half precision.
        if (specs_.effective(node_.type.dtype) != DType::Float16)
          return Refusal{"ExecuTorch's GELU is always the tanh approximation"};
        return call("gelu.default", Accepts::Any, {in(0), std::string("none")});
      case Unary::GeluTanh: return call("gelu.default", Accepts::Any, {in(0), std::string("tanh")});
      case Unary::HardSwish: return call("hardswish.default", Accepts::Any, {in(0)});
      case Unary::Round: return Refusal{"ExecuTorch leaves the rounding of halves to the driver"};
      case Unary::Sqrt:
      case Unary::Rsqrt:
      case Unary::Exp:
        return call(fmt::format("{}.default", to_string(op.kind)), Accepts::FullTexels, {in(0)});
      case Unary::Neg:
      case Unary::Abs:
      case Unary::Sin:
      case Unary::Cos:
      case Unary::Tanh:
      case Unary::Sigmoid:
        return call(fmt::format("{}.default", to_string(op.kind)), Accepts::Any, {in(0)});
      default: return lacking();
    }
  }

  Choice operator()(const Binary& op) const {
    if (node_.type.rank() == 0) return Refusal{"ExecuTorch cannot combine two tensors of rank 0"};
    if (!bounds_broadcast()) return Refusal{"its operands' sizes have different bounds"};
    const auto plain = [&](const char* name, Accepts accepts) {
      return call(name, accepts, {in(0), in(1)});
    };
    if (type(0).dtype == DType::Bool) {
      if (op.kind == Binary::And) return plain("bitwise_and.Tensor", Accepts::Buffer);
      if (op.kind == Binary::Or) return plain("bitwise_or.Tensor", Accepts::Buffer);
      return lacking_for_type();
    }
    if ((op.kind == Binary::Mul || op.kind == Binary::Div) && has_factor_beyond_half())
      return Refusal{"float16 cannot hold its factor"};
    switch (op.kind) {
      case Binary::Add: return call("add.Tensor", Accepts::Any, {in(0), in(1), kOne});
      case Binary::Sub: return call("sub.Tensor", Accepts::Any, {in(0), in(1), kOne});
      case Binary::Mul: return plain("mul.Tensor", Accepts::Any);
      case Binary::Div: return plain("div.Tensor", Accepts::FullTexels);
      case Binary::Min: return plain("minimum.default", Accepts::Any);
      case Binary::Less: return plain("lt.Tensor", Accepts::Buffer);
      case Binary::LessEqual: return plain("le.Tensor", Accepts::Buffer);
      case Binary::Equal: return equality("eq.Scalar");
      case Binary::NotEqual: return equality("ne.Scalar");
      case Binary::Pow: return power();
      case Binary::FloorDiv:
        return Refusal{"ExecuTorch rounds the quotient before it takes the floor"};
      case Binary::TruncDiv: return Refusal{"ExecuTorch's division floors in every rounding mode"};
      default: return lacking_for_type();
    }
  }

  Choice operator()(const Clamp& op) const {
    if (node_.type.rank() > kFourAxes) return too_many_axes();
    if (op == Clamp{0, kInfinity}) return call("relu.default", Accepts::Any, {in(0)});
    if (std::isnan(op.low) || std::isnan(op.high)) return Refusal{"a bound is NaN"};
    return call("clamp.default", Accepts::Any,
                {in(0),
                 op.low == -kInfinity ? Argument()
                 : is_halved()        ? above_zero_in_half(op.low)
                                      : op.low,
                 op.high == kInfinity ? Argument() : op.high});
  }

  Choice operator()(const Select& /*op*/) const {
    if (!is_float(node_.type.dtype)) return lacking_for(node_.type.dtype);
    return call("where.self", Accepts::Buffer, {in(0), in(1), in(2)});
  }

  /// `aten._to_copy` blits between float types, which only textures allow.
  Choice operator()(const Cast& op) const {
    if (op.dtype == DType::Bool) return lacking_for(op.dtype);
    if (type(0).dtype == DType::Int32 && op.dtype == DType::Int64)
      return Refusal{"inside a payload, nothing would show that the result has 64 bits"};
    return OperatorCall{"dim_order_ops._to_dim_order_copy.default",
                        Accepts::Buffer,
                        {in(0), kNone, kNone, kNone, kNone, false, kNone}};
  }

  /// In buffers, ExecuTorch limits the result to the range of half precision, whatever its type.
  Choice operator()(const Reduce& op) const {
    if (op.kind == Reduce::Product) return Refusal{"ExecuTorch's Vulkan runtime has no product"};
    if (!takes_floats()) return lacking_for_type();
    if (op.axes.empty() || op.axes[0] < node_.type.rank() - 2 || !fits(type(0), kImage, specs_))
      return Refusal{"ExecuTorch reduces only the last two axes of what fits in a texture"};
    constexpr std::array kNames = {"sum.dim_IntList", "mean.dim", "", "amin.default",
                                   "amax.default"};
    OperatorCall chosen =
        call(kNames.at(op.kind), Accepts::Image, {in(0), to_shape(op.axes), true});
    if (op.kind == Reduce::Sum || op.kind == Reduce::Mean) chosen.arguments.emplace_back(kNone);
    return chosen;
  }

  Choice operator()(const ArgReduce& op) const {
    if (!takes_floats()) return lacking_for_type();
    if (op.axis != node_.type.rank() - 1) return Refusal{"ExecuTorch searches only the last axis"};
    return call(op.largest ? "argmax.default" : "argmin.default", Accepts::Buffer,
                {in(0), kLastAxis, true});
  }

  Choice operator()(const Softmax& op) const {
    if (op.kind == Softmax::Log)
      return Refusal{"ExecuTorch's log softmax turns minus infinity into 0"};
    if (op.kind == Softmax::Safe) return lacking();
    if (op.axis != node_.type.rank() - 1 || node_.type.rank() > kFourAxes)
      return Refusal{"ExecuTorch's softmax takes the last of at most four axes"};
    return call("_softmax.default", Accepts::Buffer, {in(0), kLastAxis, false});
  }

  Choice operator()(const Norm& op) const {
    if (!is_constant(1) || !is_constant(2)) return Refusal{"its weights are not constant"};
    if (!op.centered) {
      if (splat_value(graph_, node_.operands[2]) != 0)
        return Refusal{"ExecuTorch's RMS norm has no bias"};
      return OperatorCall{
          "et_vk.rms_norm.default", Accepts::WidthPacked, {in(0), weight(1), op.epsilon}};
    }
    if (is_halved())
      return Refusal{"in float16, ExecuTorch's layer norm overflows its sum of squares"};
    OperatorCall chosen =
        call("native_layer_norm.default", Accepts::WidthPacked,
             {in(0), Shape{node_.type.shape.back()}, weight(1), weight(2), op.epsilon});
    TensorType statistic = node_.type;
    statistic.shape.back() = 1;
    chosen.discarded = {statistic, statistic};
    return chosen;
  }

  Choice operator()(const MatMul& /*op*/) const {
    if (!takes_floats()) return lacking_for_type();
    if (std::optional<OperatorCall> narrow = quantized_linear(graph_, id_, specs_)) return *narrow;
    const int64_t rank = node_.type.rank();
    if (rank <= 3 && is_linear(graph_, id_))
      return call("linear.default", Accepts::WidthPacked,
                  {in(0), weight(1, Weight::Matrix), kNone});
    if (rank > 3 || (rank == 3 && type(0).shape[0] != type(1).shape[0]))
      return Refusal{"ExecuTorch's matmuls have one batch axis, which does not broadcast"};
    return call(rank == 2 ? "mm.default" : "bmm.default", Accepts::WidthPacked, {in(0), in(1)});
  }

  Choice operator()(const Reshape& op) const {
    return call("view_copy.default", Accepts::Any, {in(0), op.shape});
  }
  Choice operator()(const Permute& op) const {
    return call("permute_copy.default", Accepts::Any, {in(0), to_shape(op.order)});
  }
  Choice operator()(const Expand& op) const {
    return call("expand_copy.default", Accepts::Any, {in(0), op.shape, false});
  }

  Choice operator()(const Slice& op) const {
    if (op.step < 0) return Refusal{"ExecuTorch's slices only go forwards"};
    const Size end = op.start + ((op.length - 1) * op.step) + 1;
    return call("slice_copy.Tensor", Accepts::Any, {in(0), op.axis, op.start, end, op.step});
  }

  Choice operator()(const Concat& op) const {
    if (node_.type.dtype == DType::Bool) return lacking_for_type();
    if (node_.type.rank() > kFourAxes) return too_many_axes();
    return call("cat.default", Accepts::Any, {OperandList{node_.operands}, op.axis});
  }

  Choice operator()(const Pad& op) const {
    if (node_.type.rank() > kFourAxes || !is_fixed(op.before) || !is_fixed(op.after))
      return Refusal{"ExecuTorch pads at most four axes, by fixed amounts"};
    if (std::isnan(op.value) || (!takes_floats() && std::abs(op.value) > kLargestExactInteger))
      return Refusal{"ExecuTorch cannot pad with this value"};
    Shape amounts;
    for (int64_t axis = node_.type.rank() - 1; axis >= 0; --axis)
      amounts.insert(amounts.end(), {op.before[axis], op.after[axis]});
    return call("constant_pad_nd.default", Accepts::Any, {in(0), amounts, scalar(op.value)});
  }

  Choice operator()(const Gather& op) const {
    if (!takes_floats()) return lacking_for_type();
    if (is_row_lookup(graph_, node_)) return choose_quantized_lookup(graph_, id_, specs_);
    if (op.axis == 0 && !op.wraps && node_.operands.size() == 2) {
      if (is_constant(0) && type(0).rank() == 2)
        return call("embedding.default", Accepts::Buffer, {weight(0), in(1), -kOne, false, false});
      if (type(1).rank() == 1)
        return call("index.Tensor", Accepts::Buffer, {in(0), OperandList{{node_.operands[1]}}});
    }
    return Refusal{"ExecuTorch takes one vector of indices, none negative, into the first axis"};
  }

 private:
  Operand in(size_t index) const { return {node_.operands[index]}; }
  Weight weight(size_t index, Weight::Form form = Weight::AsItIs) const {
    return {node_.operands[index], form};
  }
  const TensorType& type(size_t index) const { return graph_[node_.operands[index]].type; }
  bool is_constant(size_t index) const { return graph_[node_.operands[index]].is_constant; }
  bool is_halved() const {
    return specs_.effective(node_.type.dtype) != node_.type.dtype &&
           specs_.effective(node_.type.dtype) == DType::Float16;
  }
  bool takes_floats() const { return is_float(type(0).dtype); }

  static OperatorCall call(std::string_view op, Accepts accepts, std::vector<Argument> arguments) {
    return {fmt::format("aten.{}", op), accepts, std::move(arguments)};
  }

  Refusal too_many_axes() const {
    return {fmt::format("ExecuTorch's {} takes at most four axes", node_.op.name())};
  }
  Refusal lacking() const {
    return {fmt::format("ExecuTorch's Vulkan runtime has no {}", node_.op.name())};
  }
  Refusal lacking_for(DType dtype) const {
    return {fmt::format("{} for {}", lacking().reason, to_string(dtype))};
  }
  Refusal lacking_for_type() const { return lacking_for(type(0).dtype); }

  /// ExecuTorch checks the shapes once, at their largest.
  bool bounds_broadcast() const {
    Dims sizes = largest_dims(type(0).shape);
    std::ranges::transform(sizes, largest_dims(type(1).shape), sizes.begin(), std::ranges::max);
    return sizes == largest_dims(node_.type.shape);
  }

  /// The lowest float is a mask, whose size does not matter.
  bool has_factor_beyond_half() const {
    return is_halved() && std::ranges::any_of(node_.operands, [&](NodeId operand) {
             const double number = splat_value(graph_, operand).value_or(0);
             const double size = std::abs(number);
             return number > -FLT_MAX && std::isnormal(size) &&
                    (size < kSmallestHalf || size > kLargestHalf);
           });
  }

  /// A number that stands beside the first operand.
  Argument scalar(double number) const {
    return takes_floats() ? Argument(number) : Argument(truncate_to_integer(number));
  }

  /// The second operand, if it is one number that does not broadcast the first.
  std::optional<double> second_number() const {
    return type(0).shape == node_.type.shape ? splat_value(graph_, node_.operands[1])
                                             : std::nullopt;
  }

  Choice equality(const char* name) const {
    const std::optional<double> number = second_number();
    if (!number || std::isnan(*number))
      return Refusal{"ExecuTorch's equality of tensors is inexact"};
    return call(name, Accepts::Buffer, {in(0), scalar(*number)});
  }

  Choice power() const {
    const double exponent = second_number().value_or(0);
    if (!takes_floats() || exponent < 1 || exponent > kLargestExactInteger ||
        exponent != std::floor(exponent))
      return Refusal{"ExecuTorch's powers are right only for a positive whole exponent"};
    return call("pow.Tensor_Scalar", Accepts::FullTexels, {in(0), exponent});
  }

  const Graph& graph_;
  NodeId id_;
  const Node& node_;
  const Specs& specs_;
};

}  // namespace

std::vector<NodeId> OperatorCall::operands() const {
  std::vector<NodeId> nodes;
  for (const Argument& argument : arguments) {
    if (const auto* one = std::get_if<Operand>(&argument)) nodes.push_back(one->node);
    if (const auto* list = std::get_if<OperandList>(&argument))
      nodes.insert(nodes.end(), list->nodes.begin(), list->nodes.end());
  }
  return nodes;
}

Choice choose_operator(const Graph& graph, NodeId id, const Specs& specs) {
  const Node& node = graph[id];
  if (node.op.is<Convolution, TransposedConvolution, Pool, Resize>())
    return choose_image_operator(graph, node, specs);
  return node.op.visit(Operators(graph, id, specs));
}

bool is_linear(const Graph& graph, NodeId id) {
  if (!graph[id].op.is<MatMul>()) return false;
  const Node& weight = graph[graph[id].operands[1]];
  const Shape& shape = weight.type.shape;
  return weight.is_constant && element_count({shape.begin(), shape.end() - 2}) == 1;
}

}  // namespace taper::emit::vulkan
