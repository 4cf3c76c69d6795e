#include <fmt/format.h>

#include <array>

#include "base/check.h"
#include "base/layout.h"
#include "formats/xnnpack_kinds.h"
#include "import/pte/xnnpack_delegate.h"
#include "import/pte/xnnpack_values.h"
#include "listing/pte/payloads.h"

namespace taper::listing {
namespace {

using xnn::Kind;

bool is_layer(Kind kind) {
  return kind == Kind::FullyConnected || kind == Kind::Conv2d || kind == Kind::DepthwiseConv2d ||
         kind == Kind::ConvTranspose2d;
}

std::string input_name(const xnn::Node& node, size_t position) {
  constexpr std::array kOfLayers = {"input", "weight", "bias"};
  if (is_layer(node.kind)) return kOfLayers.at(position);
  return node.inputs.size() == 1 ? "input" : fmt::format("input{}", position);
}

/// What `xnn::Node` has in its fields of many uses.
void take_attributes(Node& call, const xnn::Node& node) {
  switch (node.kind) {
    case Kind::StaticTranspose: return take(call, "order", literal(node.first));
    case Kind::StaticReshape: return take(call, "shape", literal(node.first));
    case Kind::StaticResizeBilinear2D: return take(call, "size", literal(node.first));
    case Kind::LeakyReLU: return take(call, "negative_slope", literal(node.number));
    case Kind::ELU: return take(call, "alpha", literal(node.number));
    case Kind::Concatenate2:
    case Kind::Concatenate3:
    case Kind::Concatenate4:
    case Kind::Concatenate5: return take(call, "axis", literal(node.axis));
    case Kind::StaticSlice:
      take(call, "offsets", literal(node.first));
      return take(call, "sizes", literal(node.second));
    case Kind::StaticConstantPad:
      take(call, "before", literal(node.first));
      take(call, "after", literal(node.second));
      return take(call, "value", literal(node.number));
    default: return;
  }
}

void take_windows(Node& call, const xnn::Node& node) {
  using prim::Window;
  constexpr std::array kFields = {
      std::pair("kernel_size", &Window::size), std::pair("stride", &Window::stride),
      std::pair("dilation", &Window::dilation), std::pair("pad_before", &Window::pad_before),
      std::pair("pad_after", &Window::pad_after)};
  for (const auto& [name, field] : kFields)
    take(call, name, literal(Dims{node.windows[0].*field, node.windows[1].*field}));
  if (is_layer(node.kind)) take(call, "groups", literal(node.groups));
}

/// Empty unless it has one scale for all its elements, or new ones in each call.
std::string quantization_of(const xnn::TensorValue& value) {
  if (value.dynamic_axes > 0) return "dynamic, with a scale for each row";
  if (value.type < xnn::Type::Int8 || value.type > xnn::Type::Int32) return "";
  return fmt::format("scale {}, zero point {}", value.quant_params.scale,
                     value.quant_params.zero_point);
}

class XnnpackLister {
 public:
  XnnpackLister(const xnn::Payload& payload, PayloadEditor& editor)
      : payload_(payload), editor_(editor) {}

  std::vector<Operand> list(const pte::Instruction& call, std::span<const Operand> inputs) {
    if (editor_.has_unknown_sizes()) find_bounds(call);
    for (const auto& [position, id] : payload_.inputs) editor_.set(id, inputs[position]);
    for (int64_t k = 0; k < std::ssize(payload_.nodes); ++k) add_call(payload_.nodes[k], k);
    std::vector<Operand> outputs;
    outputs.reserve(payload_.outputs.size());
    for (const auto& [position, id] : payload_.outputs) outputs.push_back(read(id, "constant"));
    return outputs;
  }

 private:
  /// The sizes that ExecuTorch stores for a dynamic tensor are arbitrary.
  void find_bounds(const pte::Instruction& call) try {
    bounds_ = largest_sizes(payload_, editor_.context().plan, call);
  } catch (const Error&) {
    bounds_.emplace();
  }

  Result type_of(xnn::ValueId id) const {
    const xnn::TensorValue& value = payload_.values.at(id);
    const ElementType element =
        element_type(value.type == xnn::Type::DynamicInt8 ? DType::Int8 : xnn::dtype_of(value));
    if (!bounds_) return editor_.type_of(id, element, value.sizes);
    if (bounds_->contains(id)) return editor_.type_of(id, element, bounds_->at(id));
    const std::vector<std::string_view> unknown(value.sizes.size(), "?");
    return tensor_result(element, Dims(unknown.size()),
                         fmt::format("[{}]", fmt::join(unknown, ", ")));
  }

  /// Its bytes are empty if they are in a file of weights that was not given.
  Operand add_weight(const std::string& name, DType dtype, const Dims& sizes, const Bytes& bytes) {
    Result result = tensor_result(element_type(dtype), sizes);
    const Bytes own = bytes.slice(0, bytes.size() > 0 ? result.bytes : 0);
    if (own.size() > 0) result.data = own.as_tensor(dtype, sizes, contiguous_strides(sizes));
    return editor_.add_weight(name, std::move(result), own);
  }

  Operand add_nibbles(const std::string& name, const xnn::TensorValue& value, const Bytes& bytes) {
    Result result = tensor_result(element_type(DType::Int8), value.sizes);
    result.type.replace(0, result.type.find('['), "int4");
    result.bytes = product(xnn::packed_sizes(value));
    const Bytes own = bytes.slice(0, bytes.size() > 0 ? result.bytes : 0);
    return editor_.add_weight(name, std::move(result), own);
  }

  Operand read(xnn::ValueId id, const std::string& otherwise) {
    if (const Operand* held = editor_.find(id)) return *held;
    const xnn::TensorValue& value = payload_.values.at(id);
    if (!value.constant) return absent_tensor(type_of(id));
    const std::string name = editor_.weight_name(id, otherwise);
    if (xnn::has_scales(value)) {
      const auto [dtype, sizes] = xnn::type_of_scales(value);
      scales_[id] = add_weight(name + "_scales", dtype, sizes, value.scales.bytes);
    }
    const Bytes& bytes = value.constant->bytes;
    return editor_.set(id, xnn::has_nibbles(value)
                               ? add_nibbles(name, value, bytes)
                               : add_weight(name, xnn::dtype_of(value), value.sizes, bytes));
  }

  void add_call(const xnn::Node& node, int64_t position) {
    Node call = editor_.start_call(xnn::name_of(node.kind), position, node.debug_handle);
    for (size_t k = 0; k < node.inputs.size(); ++k)
      take(call, input_name(node, k), read(node.inputs[k], call.name + "." + input_name(node, k)));
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (scales_.contains(node.inputs[k]))
        take(call, input_name(node, k) + "_scales", scales_.at(node.inputs[k]));
    }
    take_attributes(call, node);
    if (!node.windows.empty()) take_windows(call, node);
    if (node.limits && *node.limits != prim::Clamp{-kInfinity, kInfinity})
      take(call, "clamp", literal(std::vector{node.limits->low, node.limits->high}));
    if (node.flags != 0) call.metadata.push_back({"flags", fmt::format("{:#x}", node.flags)});
    if (std::string text = quantization_of(payload_.values.at(node.outputs[0])); !text.empty())
      call.metadata.push_back({"quantization", std::move(text)});
    for (const xnn::ValueId id : node.outputs) call.results.push_back(type_of(id));
    editor_.finish_call(std::move(call), node.outputs);
  }

  const xnn::Payload& payload_;
  PayloadEditor& editor_;
  std::optional<std::map<xnn::ValueId, Dims>> bounds_;  ///< Nothing if the stored sizes are right.
  std::map<xnn::ValueId, Operand> scales_;
};

}  // namespace

std::vector<Operand> list_payload(const xnn::Payload& payload, const pte::Instruction& call,
                                  std::span<const Operand> inputs, PayloadEditor& editor) {
  return XnnpackLister(payload, editor).list(call, inputs);
}

}  // namespace taper::listing
