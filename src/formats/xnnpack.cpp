#include "formats/xnnpack.h"

#include "base/check.h"
#include "base/elements.h"
#include "formats/flat.h"
#include "formats/xnnpack_generated.h"

namespace taper::xnn {
namespace {

namespace fb = taper::fb::xnn;

using flat::numbers;
using flat::tables;

Type type_from_code(int16_t code) {
  const auto type = static_cast<Type>(code);
  if (code < 1 || code > static_cast<int>(Type::BFloat16) ||
      (type > Type::GroupInt4 && type < Type::BFloat16))
    unsupported("a tensor is of XNNPACK's type {}", code);
  return type;
}

bool suits(fb::QuantKind quant, Type type) {
  switch (type) {
    case Type::Int8:
    case Type::UInt8:
    case Type::Int32: return quant == fb::QuantKind::PerTensor;
    case Type::ChannelInt8:
    case Type::ChannelInt32:
    case Type::ChannelInt4: return quant == fb::QuantKind::PerChannel;
    case Type::DynamicInt8: return quant == fb::QuantKind::PerToken;
    case Type::GroupInt4: return quant == fb::QuantKind::PerGroup;
    default: return quant == fb::QuantKind::NONE;
  }
}

Node with_operands(Node node, std::vector<ValueId> inputs, const auto& stored) {
  node.inputs = std::move(inputs);
  node.outputs.insert(node.outputs.begin(), stored.output());
  node.flags = stored.flags();
  return node;
}

std::vector<ValueId> weighted_inputs(const auto& stored) {
  if (stored.bias() == kNoValue) return {stored.input(), stored.filter()};
  return {stored.input(), stored.filter(), stored.bias()};
}

std::vector<prim::Window> windows_of(const auto& stored) {
  return {{stored.height(), stored.stride_height(), stored.dilation_height(), stored.top(),
           stored.bottom()},
          {stored.width(), stored.stride_width(), stored.dilation_width(), stored.left(),
           stored.right()}};
}

// One for each table that a node can be.

Node read_node(Kind kind, const fb::Unary& stored) {
  return with_operands({kind}, {stored.input()}, stored);
}

Node read_node(Kind kind, const fb::Binary& stored) {
  return with_operands({kind}, {stored.a(), stored.b()}, stored);
}

Node read_node(Kind kind, const fb::Activation& stored) {
  return with_operands({.kind = kind, .number = stored.parameter()}, {stored.input()}, stored);
}

Node read_node(Kind kind, const fb::Linear& stored) {
  return with_operands({kind}, weighted_inputs(stored), stored);
}

Node read_node(Kind kind, const fb::Rearrangement& stored) {
  return with_operands({.kind = kind, .first = numbers<int64_t>(stored.axes())}, {stored.input()},
                       stored);
}

Node read_node(Kind kind, const fb::Slice& stored) {
  return with_operands({.kind = kind,
                        .first = numbers<int64_t>(stored.offsets()),
                        .second = numbers<int64_t>(stored.sizes())},
                       {stored.input()}, stored);
}

Node read_node(Kind kind, const fb::Pad& stored) {
  return with_operands({.kind = kind,
                        .first = numbers<int64_t>(stored.before()),
                        .second = numbers<int64_t>(stored.after()),
                        .number = stored.value()},
                       {stored.input()}, stored);
}

Node read_node(Kind kind, const fb::Resize& stored) {
  return with_operands({.kind = kind, .first = {stored.height(), stored.width()}}, {stored.input()},
                       stored);
}

Node read_node(Kind kind, const fb::Concat& stored) {
  std::vector<ValueId> parts = {stored.a(), stored.b(), stored.c(), stored.d(), stored.e()};
  if (kind != Kind::Concatenate5)
    parts.resize(2 + static_cast<int>(kind) - static_cast<int>(Kind::Concatenate2));
  return with_operands({.kind = kind, .axis = stored.axis()}, parts, stored);
}

Node read_node(Kind kind, const fb::Convolution& stored) {
  Node node{.kind = kind, .windows = windows_of(stored), .groups = stored.groups()};
  if (kind == Kind::ConvTranspose2d) {
    node.windows[0].pad_after -= stored.extra_height();
    node.windows[1].pad_after -= stored.extra_width();
  }
  return with_operands(node, weighted_inputs(stored), stored);
}

Node read_node(Kind kind, const fb::Pool& stored) {
  Node node{.kind = kind, .windows = windows_of(stored)};
  if (kind == Kind::AvgPooling2d)
    node.windows[0].dilation = node.windows[1].dilation = 1;  // Unused.
  return with_operands(node, {stored.input()}, stored);
}

Node read_node(Kind kind, const fb::IndexedPool& stored) {
  return with_operands(
      {.kind = kind,
       .outputs = {stored.indices()},
       .windows = {{stored.height(), stored.height(), 1, stored.top(), stored.bottom()},
                   {stored.width(), stored.width(), 1, stored.left(), stored.right()}}},
      {stored.input()}, stored);
}

template <typename Table>
Node read_as(const fb::Node& stored) {
  return read_node(stored.node_type(), *static_cast<const Table*>(stored.node()));
}

Node read_node(const fb::Node& stored) {
  const Kind kind = stored.node_type();
  if (kind > Kind::MAX) unsupported("it has a node of the unknown type {}", static_cast<int>(kind));
  require(kind != Kind::NONE && stored.node() != nullptr, "a node is empty");
  switch (kind) {
    using enum fb::Kind;
    case Add:
    case Subtract:
    case Multiply:
    case Div:
    case Minimum:
    case Maximum:
    case PReLU:
    case BatchMatrixMultiply: return read_as<fb::Binary>(stored);
    case LeakyReLU:
    case ELU: return read_as<fb::Activation>(stored);
    case FullyConnected: return read_as<fb::Linear>(stored);
    case StaticTranspose:
    case StaticReshape: return read_as<fb::Rearrangement>(stored);
    case StaticSlice: return read_as<fb::Slice>(stored);
    case StaticConstantPad: return read_as<fb::Pad>(stored);
    case StaticResizeBilinear2D: return read_as<fb::Resize>(stored);
    case Concatenate2:
    case Concatenate3:
    case Concatenate4:
    case Concatenate5: return read_as<fb::Concat>(stored);
    case Conv2d:
    case DepthwiseConv2d:
    case ConvTranspose2d: return read_as<fb::Convolution>(stored);
    case AvgPooling2d:
    case MaxPooling2d: return read_as<fb::Pool>(stored);
    case ArgMaxPooling2d: return read_as<fb::IndexedPool>(stored);
    case ScaledDotProductAttention:
      unsupported("it has an attention node, which ExecuTorch's own runtime does not take either");
    default: return read_as<fb::Unary>(stored);
  }
}

class Reader {
 public:
  Reader(const Bytes& bytes, const std::function<Bytes(const std::string&)>& named_data)
      : named_data_(named_data) {
    // The oldest payloads are a bare FlatBuffer.
    is_bare_ = !flat::has_payload_header(bytes, kMagic);
    sections_ = is_bare_ ? flat::PayloadSections{flat::aligned(bytes), {}}
                         : flat::payload_sections(bytes, kMagic);
    flatbuffers::Verifier verifier = flat::verifier_for(sections_.graph, sections_.graph.size());
    require(fb::VerifyGraphBuffer(verifier), "it is damaged: its graph does not verify");
    graph_ = fb::GetGraph(sections_.graph.data());
  }

  Payload read() {
    const flat::Allowance allowance(sections_.graph);
    for (const fb::Value* value : tables(graph_->values())) {
      const fb::QuantizedTensor* quantized = value->value_as_QuantizedTensor();
      const fb::Tensor* tensor =
          quantized != nullptr ? quantized->tensor() : value->value_as_Tensor();
      require(tensor != nullptr, "a value is of no known kind");
      add_value(*tensor, quantized);
    }
    for (const fb::Node* stored : tables(graph_->nodes())) {
      Node& node = payload_.nodes.emplace_back(read_node(*stored));
      node.debug_handle = stored->debug_handle();
      if (const fb::Limits* limits = stored->limits())
        node.limits = {limits->low(), limits->high()};
      for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
        for (const ValueId id : *ids)
          require(payload_.values.contains(id), "value {} does not exist", id);
      }
    }
    make_handles_unique();
    return std::move(payload_);
  }

 private:
  void make_handles_unique() {
    std::map<int64_t, int64_t> counts;
    for (const Node& node : payload_.nodes) ++counts[node.debug_handle];
    int64_t next = counts.empty() ? 0 : std::max<int64_t>(counts.rbegin()->first, UINT16_MAX) + 1;
    for (Node& node : payload_.nodes) {
      if (counts[node.debug_handle] > 1) node.debug_handle = next++;
    }
  }

  Data scales(const auto& quant, DType dtype) const {
    if (quant.constant() != 0) return {constant(quant.constant())};
    const std::vector<float> listed = numbers<float>(quant.scales());
    return {Bytes::holding(std::string(bytes_of(narrow(listed, dtype, {std::ssize(listed)}))))};
  }

  void read_quant(const fb::QuantizedTensor& stored, TensorValue& value) const {
    if (const fb::PerTensor* quant = stored.quant_as_PerTensor())
      value.quant_params = {quant->scale(), static_cast<float>(quant->zero_point())};
    if (const fb::PerToken* quant = stored.quant_as_PerToken()) {
      value.dynamic_axes = quant->axes();
      require(value.dynamic_axes > 0, "a dynamically quantized value has no axes");
    }
    if (const fb::PerChannel* quant = stored.quant_as_PerChannel()) {
      value.scales = scales(*quant, DType::Float32);
      value.channel_axis = quant->axis();
    }
    if (const fb::PerGroup* quant = stored.quant_as_PerGroup()) {
      value.scales = scales(*quant, DType::BFloat16);
      value.channel_axis = quant->axis();
      value.group = quant->group();
    }
  }

  void add_value(const fb::Tensor& stored, const fb::QuantizedTensor* quantized) {
    TensorValue value{type_from_code(stored.datatype()), numbers<int64_t>(stored.dims())};
    require(std::ssize(value.sizes) <= kMaxRank, "a tensor has {} axes", value.sizes.size());
    const bool has_quant = quantized != nullptr && quantized->quant() != nullptr;
    require(suits(has_quant ? quantized->quant_type() : fb::QuantKind::NONE, value.type),
            "the quantization of value {} does not suit its type", stored.id());
    if (has_quant) read_quant(*quantized, value);
    if (stored.dynamic_datatype() != 0) value.dynamic_axes = 1;
    if (stored.constant() != 0) value.constant = {constant(stored.constant())};
    require(payload_.values.emplace(stored.id(), std::move(value)).second,
            "value {} is defined twice", stored.id());
    if (stored.flags() == 0) return;
    require(stored.flags() == kIsInput || stored.flags() == kIsOutput,
            "value {} has the flags {:#x}", stored.id(), stored.flags());
    auto& arguments = stored.flags() == kIsInput ? payload_.inputs : payload_.outputs;
    require(arguments.emplace(stored.external_id(), stored.id()).second,
            "two values are argument {}", stored.external_id());
  }

  Bytes constant(uint32_t index) const {
    const auto entry = [&](const auto* list) {
      require(list != nullptr && index < list->size(), "constant {} does not exist", index);
      return list->Get(index);
    };
    if (is_bare_) {
      const flatbuffers::Vector<uint8_t>* bytes = entry(graph_->buffers())->bytes();
      require(bytes != nullptr, "constant {} is empty", index);
      return sections_.graph.slice(
          reinterpret_cast<const std::byte*>(bytes->data()) - sections_.graph.data(),
          bytes->size());
    }
    const fb::Constant& stored = *entry(graph_->constants());
    return stored.key() != nullptr ? named_data_(flat::text(stored.key()))
                                   : sections_.data.slice(stored.offset(), stored.size());
  }

  const std::function<Bytes(const std::string&)>& named_data_;
  bool is_bare_ = false;
  flat::PayloadSections sections_;
  const fb::Graph* graph_ = nullptr;
  Payload payload_;
};

}  // namespace

Payload read(const Bytes& bytes, const std::function<Bytes(const std::string&)>& named_data) {
  return Reader(bytes, named_data).read();
}

std::string name_of(Kind kind) { return fmt::format("xnnpack.{}", fb::EnumNameKind(kind)); }

}  // namespace taper::xnn
