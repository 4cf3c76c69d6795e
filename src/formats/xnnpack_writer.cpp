#include "formats/flat.h"
#include "formats/xnnpack.h"
#include "formats/xnnpack_generated.h"

namespace taper::xnn {
namespace {

namespace fb = taper::fb::xnn;

using flat::FlatBufferBuilder;
using flat::numbers;
using flat::Offset;

class Writer {
 public:
  explicit Writer(const Payload& payload) : payload_(payload) {
    out_.ForceDefaults(true);  // Or else -0.0 would be dropped as equal to the default.
    constants_.push_back(fb::CreateConstant(out_));  // Index 0 stands for none.
  }

  std::string write() {
    std::map<ValueId, std::pair<uint32_t, uint32_t>> arguments;
    Dims inputs;
    Dims outputs;
    for (const auto& [position, id] : payload_.inputs)
      arguments[inputs.emplace_back(id)] = {position, kIsInput};
    for (const auto& [position, id] : payload_.outputs)
      arguments[outputs.emplace_back(id)] = {position, kIsOutput};
    std::vector<Offset<fb::Value>> values;
    values.reserve(payload_.values.size());
    for (const auto& [id, value] : payload_.values) {
      const auto [position, flags] =
          arguments.contains(id) ? arguments[id] : std::pair(kNoValue, 0U);
      values.push_back(write_value(value, id, position, flags));
    }
    const auto nodes = flat::tables(out_, payload_.nodes, [&](auto& /*out*/, const Node& node) {
      const Offset<void> stored = write_node(node);
      const auto limits = node.limits ? fb::CreateLimits(out_, static_cast<float>(node.limits->low),
                                                         static_cast<float>(node.limits->high))
                                      : 0;
      return fb::CreateNode(out_, node.kind, stored, node.debug_handle, limits);
    });
    const auto version = out_.CreateString("0");
    const auto all_values = out_.CreateVector(values);
    const auto all_inputs = numbers<uint32_t>(out_, inputs);
    const auto all_outputs = numbers<uint32_t>(out_, outputs);
    const auto constants = out_.CreateVector(constants_);
    out_.Finish(fb::CreateGraph(out_, version, nodes, all_values, arguments.size(), all_inputs,
                                all_outputs, 0, 0, constants),
                "XN01");
    return flat::payload_bytes(kMagic, out_, "");
  }

 private:
  uint32_t add_constant(const Data& data) {
    constants_.push_back(
        fb::CreateConstant(out_, UINT64_MAX, data.size, out_.CreateString(data.key)));
    return constants_.size() - 1;
  }

  std::pair<fb::QuantKind, Offset<void>> write_quant(const TensorValue& value) {
    if (value.type == Type::Int8) {
      return {fb::QuantKind::PerTensor,
              fb::CreatePerTensor(out_, value.quant_params.scale,
                                  static_cast<int32_t>(value.quant_params.zero_point))
                  .Union()};
    }
    if (value.type == Type::DynamicInt8)
      return {fb::QuantKind::PerToken,
              fb::CreatePerToken(out_, static_cast<int32_t>(value.dynamic_axes)).Union()};
    const uint32_t scales = add_constant(value.scales);
    const auto axis = static_cast<int32_t>(value.channel_axis);
    // ExecuTorch's runtime reads the list although it takes the constant.
    const auto none = out_.CreateVector(std::vector<float>());
    if (value.type != Type::GroupInt4)
      return {fb::QuantKind::PerChannel,
              fb::CreatePerChannel(out_, none, axis, scales, value.scales.size / 4).Union()};
    return {fb::QuantKind::PerGroup,
            fb::CreatePerGroup(out_, none, axis, static_cast<int32_t>(value.group), scales,
                               value.scales.size / 2)
                .Union()};
  }

  Offset<fb::Value> write_value(const TensorValue& value, ValueId id, uint32_t position,
                                uint32_t flags) {
    const uint32_t constant = value.constant ? add_constant(*value.constant) : 0;
    const auto tensor =
        fb::CreateTensor(out_, static_cast<int16_t>(value.type), value.sizes.size(),
                         numbers<uint32_t>(out_, value.sizes), constant, position, flags, id);
    if (value.type == Type::Float32 || value.type == Type::Float16)
      return fb::CreateValue(out_, fb::AnyTensor::Tensor, tensor.Union());
    const auto [kind, quant] = write_quant(value);
    return fb::CreateValue(out_, fb::AnyTensor::QuantizedTensor,
                           fb::CreateQuantizedTensor(out_, tensor, kind, quant).Union());
  }

  Offset<void> write_convolution(const Node& node, uint32_t bias) {
    const prim::Window& down = node.windows[0];
    const prim::Window& across = node.windows[1];
    const int64_t bottom = std::max<int64_t>(down.pad_after, 0);
    const int64_t right = std::max<int64_t>(across.pad_after, 0);
    const Dims& filter = payload_.values.at(node.inputs[1]).sizes;
    const bool is_depthwise = node.kind == Kind::DepthwiseConv2d;
    return fb::CreateConvolution(out_, down.pad_before, right, bottom, across.pad_before, down.size,
                                 across.size, down.stride, across.stride, down.dilation,
                                 across.dilation, is_depthwise ? 1 : filter[3],
                                 filter[is_depthwise ? 3 : 0] / node.groups, node.groups,
                                 bottom - down.pad_after, right - across.pad_after, node.inputs[0],
                                 node.inputs[1], bias, node.outputs[0], node.flags)
        .Union();
  }

  Offset<void> write_node(const Node& node) {
    const auto in = [&](size_t k) -> uint32_t {
      return k < node.inputs.size() ? node.inputs[k] : kNoValue;
    };
    const uint32_t result = node.outputs[0];
    const auto list = [&](const Dims& items) { return numbers<uint32_t>(out_, items); };
    switch (node.kind) {
      using enum fb::Kind;
      case FullyConnected:
        return fb::CreateLinear(out_, in(0), in(1), in(2), result, node.flags).Union();
      case Conv2d:
      case DepthwiseConv2d:
      case ConvTranspose2d: return write_convolution(node, in(2));
      case AvgPooling2d:
      case MaxPooling2d: {
        const prim::Window& down = node.windows[0];
        const prim::Window& across = node.windows[1];
        return fb::CreatePool(out_, down.pad_before, across.pad_after, down.pad_after,
                              across.pad_before, down.size, across.size, down.stride, across.stride,
                              down.dilation, across.dilation, in(0), result, node.flags)
            .Union();
      }
      case StaticResizeBilinear2D:
        return fb::CreateResize(out_, node.first[0], node.first[1], in(0), result, node.flags)
            .Union();
      case StaticTranspose:
      case StaticReshape:
        return fb::CreateRearrangement(out_, node.first.size(), list(node.first), in(0), result)
            .Union();
      case StaticSlice: {
        const auto offsets = list(node.first);
        return fb::CreateSlice(out_, node.first.size(), offsets, list(node.second), in(0), result)
            .Union();
      }
      case StaticConstantPad: {
        const auto before = list(node.first);
        return fb::CreatePad(out_, before, list(node.second), static_cast<float>(node.number),
                             in(0), result)
            .Union();
      }
      case Concatenate2:
      case Concatenate3:
      case Concatenate4:
      case Concatenate5:
        return fb::CreateConcat(out_, node.axis, in(0), in(1), in(2), in(3), result, 0, in(4))
            .Union();
      default:
        return node.inputs.size() == 2
                   ? fb::CreateBinary(out_, in(0), in(1), result, node.flags).Union()
                   : fb::CreateUnary(out_, in(0), result, node.flags).Union();
    }
  }

  const Payload& payload_;
  FlatBufferBuilder out_;
  std::vector<Offset<fb::Constant>> constants_;
};

}  // namespace

std::string serialize(const Payload& payload) { return Writer(payload).write(); }

}  // namespace taper::xnn
