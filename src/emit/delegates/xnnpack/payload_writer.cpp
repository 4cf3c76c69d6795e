// What each call becomes in a payload.
#include "emit/delegates/xnnpack/payload_writer.h"

#include "base/check.h"
#include "base/layout.h"
#include "emit/delegates/xnnpack/fusion.h"
#include "emit/delegates/xnnpack/support.h"
#include "emit/delegates/xnnpack/tensors.h"
#include "formats/xnnpack_kinds.h"

namespace taper::emit::xnnpack {
namespace {

using namespace prim;
using xnn::Kind;
using xnn::ValueId;
using Order = Tensors::Order;

class CallWriter {
 public:
  CallWriter(const Graph& graph, const Call& call, Tensors& tensors, const Warn& warn)
      : graph_(graph), call_(call), head_(graph[call.head]), tensors_(tensors), warn_(warn) {}

  void operator()(const auto& /*other*/) const {
    unsupported("XNNPACK has no node for {}", head_.op.name());
  }

  void operator()(const Unary& /*op*/) const { in_any_order(elementwise_kind(head_.op).value()); }
  void operator()(const Binary& /*op*/) const { in_any_order(elementwise_kind(head_.op).value()); }
  void operator()(const Clamp& /*op*/) const { in_any_order(Kind::Clamp); }
  void operator()(const Cast& /*op*/) const { convert(); }
  void operator()(const Quantize& /*op*/) const { convert(); }
  void operator()(const Dequantize& /*op*/) const { convert(); }

  /// Only matmuls use it, and each quantizes for itself, so it may cross to another payload.
  void operator()(const FakeQuantize& op) const {
    if (element_count({head_.type.shape.begin() + op.axis, head_.type.shape.end() - 1}) != 1)
      warn_("XNNPACK quantizes each row on its own, where the model has one scale for several");
    const Order order = tensors_.order_of(call_.inputs[0]);
    tensors_.alias(call_.result, order, in(0, order));
  }

  void operator()(const Softmax& /*op*/) const { add(plain(), {Kind::Softmax, {in(0, plain())}}); }

  void operator()(const MatMul& /*op*/) const {
    const std::optional<NodeId> matrix = linear_weight(graph_, call_.head);
    ValueId left = in(0, plain());
    if (!matrix) {
      if (graph_[call_.inputs[1]].is_constant && !is_embedded(graph_, call_.inputs[1]))
        warn_("XNNPACK has no type for a weight, so ExecuTorch dequantizes it in each call");
      return add(plain(), {.kind = Kind::BatchMatrixMultiply,
                           .inputs = {left, in(1, plain())},
                           .flags = call_.transposes_right ? xnn::kTransposesWeights : 0});
    }
    if (quantizes_dynamically(graph_, call_.head))
      left = tensors_.quantize_rows(call_.inputs[0], left);
    const auto arrange = [](Value weight) { return transpose(weight, 0, 1); };
    const std::optional<QuantizedWeight> quantized = quantized_weight(graph_, call_.head);
    if (quantized && quantized->groups() > 1 && !fits_in_bfloat16(quantized->scales()))
      warn_("XNNPACK keeps the scales of groups as bfloat16, which changes a weight by up to 0.4%");
    const bool as_nibbles = quantized && quantized->k_size() % 2 == 0 && !call_.is_on_integers &&
                            quantized->fits_in_nibbles();
    add_layer(plain(), {Kind::FullyConnected, {left}},
              quantized ? constants().integers(*quantized, arrange, 0, as_nibbles)
                        : constants().floats(*matrix, arrange),
              quantized);
  }

  void operator()(const Convolution& op) const {
    const NodeId filter = call_.inputs[1];
    const bool is_depthwise = op.groups > 1 && graph_[filter].type.shape[1] == 1;
    const auto arrange = [&](Value weight) {
      return permute(weight, is_depthwise ? Dims{1, 2, 3, 0} : image());
    };
    const auto quantized =
        call_.is_on_integers ? quantized_weight(graph_, call_.head) : std::nullopt;
    add_layer(image(),
              {.kind = is_depthwise ? Kind::DepthwiseConv2d : Kind::Conv2d,
               .inputs = {in(0, image())},
               .windows = op.windows,
               .groups = op.groups},
              quantized ? constants().integers(*quantized, arrange, is_depthwise ? 3 : 0, false)
                        : float_filter(arrange),
              quantized);
  }

  void operator()(const TransposedConvolution& op) const {
    const auto arrange = [&](Value weight) {
      const Value grouped = unflatten(weight, 0, {op.groups, floor_div(weight.size(0), op.groups)});
      return permute(flatten(transpose(grouped, 1, 2), 0, 1), image());
    };
    add_layer(image(),
              {.kind = Kind::ConvTranspose2d,
               .inputs = {in(0, image())},
               .windows = op.windows,
               .groups = op.groups},
              float_filter(arrange), std::nullopt);
  }

  void operator()(const Pool& op) const {
    add(image(), {.kind = op.kind == Pool::Max ? Kind::MaxPooling2d : Kind::AvgPooling2d,
                  .inputs = {in(0, image())},
                  .windows = pool_windows(graph_, call_.head).value()});
  }

  void operator()(const Reduce& /*op*/) const {
    add(image(),
        {.kind = Kind::GlobalAvgPooling2d, .inputs = {in(0, image())}, .flags = xnn::kKeepsAxes});
  }

  void operator()(const Resize& op) const {
    add(image(), {.kind = Kind::StaticResizeBilinear2D,
                  .inputs = {in(0, image())},
                  .flags = op.align_corners ? xnn::kAlignsCorners : 0,
                  .first = fixed_dims(op.sizes)});
  }

  void operator()(const Reshape& op) const {
    const Shape& from = graph_[call_.inputs[0]].type.shape;
    Order order = tensors_.order_of(call_.inputs[0]);
    Dims moved = order;
    std::erase_if(moved, [&](int64_t axis) { return from[axis] == 1; });
    if (!std::ranges::is_sorted(moved)) order = identity_order(std::ssize(from));
    add(plain(),
        {.kind = Kind::StaticReshape, .inputs = {in(0, order)}, .first = fixed_or_zero(op.shape)});
  }

  void operator()(const Permute& op) const {
    const Order from = tensors_.order_of(call_.inputs[0]);
    const Order kept = permuted(inverse_permutation(op.order), from);
    if (kept == plain() || kept == image()) return tensors_.alias(call_.result, kept, in(0, from));
    add(plain(), {.kind = Kind::StaticTranspose,
                  .inputs = {in(0, from)},
                  .first = inverse_permutation(kept)});
  }

  void operator()(const Slice& op) const {
    const Order order = common_order();
    Dims starts(order.size());
    starts[op.axis] = op.start.value();
    add(order, {.kind = Kind::StaticSlice,
                .inputs = {in(0, order)},
                .first = permuted(starts, order),
                .second = permuted(fixed_or_zero(head_.type.shape), order)});
  }

  void operator()(const Concat& op) const {
    constexpr std::array kByParts = {Kind::Concatenate2, Kind::Concatenate3, Kind::Concatenate4,
                                     Kind::Concatenate5};
    const Order order = common_order();
    add(order, {.kind = kByParts.at(call_.inputs.size() - 2),
                .inputs = all_in(order),
                .axis = inverse_permutation(order)[op.axis]});
  }

  void operator()(const Pad& op) const {
    const Order order = common_order();
    add(order, {.kind = Kind::StaticConstantPad,
                .inputs = {in(0, order)},
                .first = permuted(fixed_dims(op.before), order),
                .second = permuted(fixed_dims(op.after), order),
                .number = op.value});
  }

 private:
  Constants& constants() const { return tensors_.constants(); }
  Order plain() const { return identity_order(head_.type.rank()); }
  static Order image() { return channels_last_order(4); }

  /// XNNPACK works out a size of 0.
  static Dims fixed_or_zero(const Shape& shape) {
    Dims sizes(shape.size());
    std::ranges::transform(shape, sizes.begin(),
                           [](const Size& size) { return size.is_fixed() ? size.value() : 0; });
    return sizes;
  }

  /// NHWC if an input is.
  Order common_order() const {
    const auto is_image = [&](NodeId id) { return tensors_.order_of(id) == image(); };
    return std::ranges::any_of(call_.inputs, is_image) ? image() : plain();
  }

  ValueId in(size_t index, const Order& order) const {
    const NodeId dequantized = call_.is_on_integers ? head_.operands[index] : call_.head;
    const bool is_int8 = graph_[dequantized].op.is<Dequantize>();
    return tensors_.get(call_.inputs[index], order,
                        is_int8 ? quant_params_of(graph_, dequantized) : std::nullopt);
  }

  std::vector<ValueId> all_in(const Order& order) const {
    std::vector<ValueId> values(call_.inputs.size());
    for (size_t k = 0; k < values.size(); ++k) values[k] = in(k, order);
    return values;
  }

  void add(const Order& order, xnn::Node node) const {
    node.limits = call_.limits;
    tensors_.define(call_.result, order, std::move(node), call_.origins);
  }

  void in_any_order(Kind kind) const {
    const Order order = common_order();
    add(order, {kind, all_in(order)});
  }

  void convert() const {
    const Order order = tensors_.order_of(call_.inputs[0]);
    add(order, {Kind::Convert, {in(0, order)}});
  }

  xnn::TensorValue float_filter(const Constants::Arrange& arrange) const {
    if (graph_[call_.inputs[1]].op.is<Dequantize>())
      warn_(
          "XNNPACK keeps a filter quantized only between activations that use all of int8, so "
          "one is stored as floats");
    return constants().floats(call_.inputs[1], arrange);
  }

  void add_layer(const Order& order, xnn::Node node, xnn::TensorValue weight,
                 const std::optional<QuantizedWeight>& quantized) const {
    node.inputs.push_back(tensors_.add_constant(std::move(weight), head_.operands[1]));
    if (call_.bias) {
      node.inputs.push_back(tensors_.add_constant(
          quantized && call_.is_on_integers
              ? constants().integer_bias(*call_.bias, *quantized,
                                         tensors_[node.inputs[0]].quant_params.scale)
              : constants().floats(*call_.bias, [](Value bias) { return flatten(bias, 0, -1); }),
          *call_.bias));
    }
    add(order, std::move(node));
  }

  const Graph& graph_;
  const Call& call_;
  const Node& head_;
  Tensors& tensors_;
  const Warn& warn_;
};

}  // namespace

emit::DelegateCall write_payload(const Graph& graph, const Stage& stage, emit::DataPool& data,
                                 const Warn& warn) {
  Tensors tensors(graph, data);
  for (const Call& call : choose_calls(graph, stage)) {
    try {
      graph[call.head].op.visit(CallWriter(graph, call, tensors, warn));
    } catch (const Error& error) {
      throw located(error, call.origins);
    }
  }
  return std::move(tensors).finish(stage.outputs);
}

}  // namespace taper::emit::xnnpack
