#include "emit/delegates/xnnpack/support.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "emit/quantized_calls.h"
#include "formats/xnnpack_kinds.h"
#include "passes/long_sums.h"
#include "plan/stages.h"

namespace taper::emit::xnnpack {
namespace {

using namespace prim;

constexpr const char* kNoNode = "XNNPACK has no node for it";
constexpr const char* kLosesNan = "XNNPACK turns a NaN into a number there";

std::string unless(bool condition, const char* reason) { return condition ? "" : reason; }

std::string tensor_refusal(const Graph& graph, NodeId id) {
  const TensorType& type = graph[id].type;
  if (type.rank() == 0) return "a payload has no tensors of rank 0";
  if (type.rank() > xnn::kMaxAxes) return "a tensor has more than six axes";
  const auto is_empty = [&](const Size& size) { return may_be_empty(graph, size); };
  return unless(std::ranges::none_of(type.shape, is_empty), "a tensor may be empty");
}

class Refusals {
 public:
  Refusals(const Graph& graph, NodeId id) : graph_(graph), id_(id), node_(graph[id]) {}

  std::string operator()(const auto& /*other*/) const { return kNoNode; }

  std::string operator()(const Unary& op) const {
    if (op.kind == Unary::Sqrt || op.kind == Unary::Rsqrt)
      return "XNNPACK's roots make NaN of zero or infinity";
    if (op.kind == Unary::Exp || op.kind == Unary::Log) return kLosesNan;
    if (op.kind == Unary::Sin || op.kind == Unary::Cos) return "XNNPACK gets large angles wrong";
    if (op.kind == Unary::Neg) return "XNNPACK loses the sign of zero";
    return unless(elementwise_kind(node_.op).has_value(), kNoNode);
  }
  std::string operator()(const Binary& op) const {
    if (op.kind == Binary::Min || op.kind == Binary::Max) return kLosesNan;
    return unless(elementwise_kind(node_.op).has_value(), kNoNode);
  }
  std::string operator()(const Clamp& op) const {
    return unless(static_cast<float>(op.low) < static_cast<float>(op.high), "its bounds are equal");
  }
  std::string operator()(const Cast& /*op*/) const { return ""; }

  std::string operator()(const Quantize& /*op*/) const {
    return unless(source_params(graph_, id_).has_value(),
                  "XNNPACK quantizes to all of int8, with one fixed scale");
  }

  std::string operator()(const Dequantize& /*op*/) const {
    const std::optional<QuantParams> quant_params = quant_params_of(graph_, id_);
    if (!quant_params || in(0).dtype != DType::Int8 || graph_[node_.operands[0]].is_constant)
      return "XNNPACK dequantizes int8, with one fixed scale";
    return unless(source_params(graph_, node_.operands[0]).value_or(*quant_params) == *quant_params,
                  "its scale is not the one that it was quantized with");
  }

  /// The only `FakeQuantize` nodes left are those that matmuls take.
  std::string operator()(const FakeQuantize& /*op*/) const { return ""; }

  std::string operator()(const Reduce& op) const {
    return unless(op == Reduce{Reduce::Mean, {2, 3}} && node_.type.rank() == 4,
                  "XNNPACK's only reduction is the mean of an image's pixels");
  }

  std::string operator()(const Softmax& op) const {
    return unless(op == Softmax{Softmax::Plain, node_.type.rank() - 1},
                  "XNNPACK has only the plain softmax, along the last axis");
  }

  std::string operator()(const MatMul& /*op*/) const {
    const std::optional<NodeId> matrix = linear_weight(graph_, id_);
    if (!matrix) return unless(node_.type.rank() > 2, "XNNPACK's matmul needs a batch axis");
    if (!graph_[*matrix].op.is<Dequantize>()) return "";
    const std::optional<QuantizedWeight> weight = quantized_weight(graph_, id_);
    if (!weight)
      return "XNNPACK takes symmetric weights, by channel, or of 4 bits in groups of a multiple of "
             "32";
    return unless(weight->groups() == 1 || quantizes_dynamically(graph_, id_),
                  "XNNPACK takes weights in groups only with dynamically quantized inputs");
  }

  std::string operator()(const Convolution& /*op*/) const { return filter_refusal(); }

  std::string operator()(const TransposedConvolution& op) const {
    const auto fits = [](const Window& window) { return -window.pad_after < window.stride; };
    return std::ranges::all_of(op.windows, fits) ? filter_refusal()
                                                 : "its output padding is a whole stride";
  }

  std::string operator()(const Pool& op) const {
    const auto windows = pool_windows(graph_, id_);
    if (node_.type.rank() != 4 || op.kind == Pool::ArgMax) return kNoNode;
    if (!windows) return "it rounds up a dynamic size";
    if (std::ranges::all_of(*windows, [](const Window& window) { return window.size == 1; }))
      return "its window is one pixel";
    for (const Window& window : *windows) {
      const bool is_padded = window.pad_before + window.pad_after > 0;
      if (is_padded && op.kind == Pool::PaddedMean) return "XNNPACK's mean does not count padding";
      // XNNPACK reads the nearest pixel in place of padding, which a dilated window may not cover.
      if (is_padded && window.dilation > 1)
        return "XNNPACK gets a dilated window wrong at the border";
    }
    return "";
  }

  std::string operator()(const Resize& op) const {
    if (op.kind != Resize::Linear || node_.type.rank() != 4) return kNoNode;
    if (!is_fixed(op.sizes)) return "XNNPACK resizes to fixed sizes";
    for (size_t k = 0; k < 2 && !op.align_corners; ++k) {
      const Size& from = in(0).shape[k + 2];
      if (op.factors[k] > 0 &&
          (!from.is_fixed() || static_cast<double>(from.value()) * op.factors[k] !=
                                   static_cast<double>(op.sizes[k].value())))
        return "its factor is not the ratio of its sizes";
    }
    return "";
  }

  std::string operator()(const Reshape& op) const {
    return unless(std::ranges::count(op.shape, false, &Size::is_fixed) <= 1,
                  "XNNPACK reshapes with one dynamic size at most");
  }

  std::string operator()(const Permute& /*op*/) const { return ""; }

  std::string operator()(const Slice& op) const {
    return unless(op.step == 1 && op.start.is_fixed() && op.length.is_fixed(),
                  "XNNPACK slices with a step of 1, between fixed positions");
  }

  std::string operator()(const Concat& /*op*/) const {
    return unless(node_.operands.size() <= 5, "it has more than five parts");
  }

  std::string operator()(const Pad& op) const {
    return unless(is_fixed(op.before) && is_fixed(op.after), "XNNPACK pads by fixed amounts");
  }

 private:
  const TensorType& in(size_t index) const { return graph_[node_.operands[index]].type; }

  std::string filter_refusal() const {
    if (node_.type.rank() != 4) return "XNNPACK convolves over two axes";
    return unless(graph_[node_.operands[1]].is_constant && graph_[node_.operands[2]].is_constant,
                  "XNNPACK takes only a constant filter and bias");
  }

  const Graph& graph_;
  NodeId id_;
  const Node& node_;
};

std::string dtype_refusal(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op.is_quantization() || (node.op.is_view() && source_params(graph, id))) return "";
  const bool may_be_half = node.op.is_view() || node.op.is<Cast, Concat>();
  std::vector<NodeId> tensors = node.operands;
  tensors.push_back(id);
  for (const NodeId each : tensors) {
    const DType dtype = graph[each].type.dtype;
    if (dtype != DType::Float32 && !(dtype == DType::Float16 && may_be_half))
      return fmt::format("XNNPACK does not compute in {}", to_string(dtype));
  }
  return "";
}

}  // namespace

std::string why_unsupported(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op.is_effect() || !node.op.bodies().empty() || node.op.is<prim::Result>())
    return "a payload has no checks or control flow";
  if (std::string reason = dtype_refusal(graph, id); !reason.empty()) return reason;
  for (const NodeId operand : node.operands) {
    if (std::string reason = tensor_refusal(graph, operand); !reason.empty()) return reason;
  }
  if (std::string reason = tensor_refusal(graph, id); !reason.empty()) return reason;
  // XNNPACK's softmax keeps a sum in each lane of several vectors.
  const bool is_spread = node.op.is<Softmax>() && most_terms(graph, id) <= 64 * kShortSum;
  return has_long_sums(graph, id) && !is_spread ? kWhyLongSums : node.op.visit(Refusals(graph, id));
}

std::optional<xnn::Kind> elementwise_kind(const Primitive& op) {
  for (const auto& [stored, kind] : xnn::kUnaryKinds) {
    if (op == Unary{kind}) return stored;
  }
  for (const auto& [stored, kind] : xnn::kBinaryKinds) {
    if (op == Binary{kind}) return stored;
  }
  return std::nullopt;
}

std::optional<QuantParams> source_params(const Graph& graph, NodeId id) {
  id = behind_views(graph, id);
  const bool is_taken = graph[id].op == Quantize{DType::Int8, INT8_MIN, INT8_MAX};
  return is_taken ? quant_params_of(graph, id) : std::nullopt;
}

bool is_embedded(const Graph& graph, NodeId id) {
  return graph[id].is_constant &&
         (graph[id].op.is<Dequantize>() || !emit::is_stored_quantized(graph, id));
}

std::optional<NodeId> linear_weight(const Graph& graph, NodeId id) {
  if (!graph[id].op.is<MatMul>()) return std::nullopt;
  const NodeId right = graph[id].operands[1];
  const NodeId matrix = graph[right].type.rank() > 2 && graph[right].op.is<Reshape>()
                            ? graph[right].operands[0]
                            : right;
  const Shape& shape = graph[matrix].type.shape;
  const bool is_shared = shape.size() == 2 &&
                         std::equal(shape.begin(), shape.end(), graph[right].type.shape.end() - 2);
  return is_embedded(graph, matrix) && is_shared ? std::optional(matrix) : std::nullopt;
}

std::optional<QuantizedWeight> quantized_weight(const Graph& graph, NodeId layer) {
  const std::optional<NodeId> matrix = linear_weight(graph, layer);
  if (!matrix && !graph[layer].op.is<Convolution>()) return std::nullopt;
  const auto weight =
      QuantizedWeight::of(graph, matrix.value_or(graph[layer].operands[1]), matrix ? 1 : 0);
  if (!weight || !weight->is_symmetric() ||
      (weight->groups() > 1 && (weight->group_size() % 32 != 0 || !weight->fits_in_nibbles())))
    return std::nullopt;
  const auto is_usual = [](float scale) { return scale > 0 && std::isnormal(scale); };
  return std::ranges::all_of(widen<float>(weight->scales()), is_usual) ? weight : std::nullopt;
}

bool quantizes_dynamically(const Graph& graph, NodeId id) {
  if (!graph[id].op.is<MatMul>()) return false;
  const Node& input = graph[graph[id].operands[0]];
  const auto* op = input.op.as<FakeQuantize>();
  return op != nullptr && op->steps == UINT8_MAX && !input.is_constant &&
         quantized_weight(graph, id);
}

std::optional<std::vector<Window>> pool_windows(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const Pool& op = *node.op.as<Pool>();
  std::vector<Window> windows = op.windows;
  for (size_t k = 0; k < windows.size() && op.ceil; ++k) {
    const Size& size = graph[node.operands[0]].type.shape[k + 2];
    if (!size.is_fixed()) return std::nullopt;
    Window& window = windows[k];
    const int64_t end = window.source(node.type.shape[k + 2].value() - 1, window.size - 1) + 1;
    window.pad_after = std::max(window.pad_after, end - size.value());
  }
  return windows;
}

}  // namespace taper::emit::xnnpack
