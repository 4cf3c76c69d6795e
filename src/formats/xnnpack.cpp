#include "formats/xnnpack.h"

#include "base/check.h"
#include "formats/flat.h"
#include "formats/xnnpack_generated.h"

namespace taper::xnn {
namespace {

namespace fb = taper::fb::xnn;

using flat::numbers;
using flat::tables;

constexpr flat::Magic kMagic = {'X', 'H', '0', '0'};
constexpr uint32_t kNoValue = UINT32_MAX;
constexpr uint32_t kIsInput = 1;
constexpr uint32_t kIsOutput = 2;

[[noreturn]] void refuse_quantised() {
  throw Error(ErrorKind::Unsupported, "it is quantised, which is not supported", "",
              "export the model without quantising it");
}

DType dtype_from_code(int16_t code) {
  if (code == 1) return DType::Float32;
  if (code == 2) return DType::Float16;
  if (code == 14) return DType::BFloat16;
  if (code > 2 && code < 12) refuse_quantised();
  unsupported("a tensor is of XNNPACK's type {}", code);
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
    for (const fb::Value* value : tables(graph_->values())) {
      if (value->value_as_QuantisedTensor() != nullptr) refuse_quantised();
      require(value->value_as_Tensor() != nullptr, "a value is of no known kind");
      add_value(*value->value_as_Tensor());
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
    return std::move(payload_);
  }

 private:
  void add_value(const fb::Tensor& stored) {
    if (stored.dynamic_datatype() != 0) refuse_quantised();
    TensorValue value{dtype_from_code(stored.datatype())};
    if (stored.constant() != 0) {
      const Dims sizes = numbers<int64_t>(stored.dims());
      require(std::ssize(sizes) <= kMaxRank, "a tensor has {} axes", sizes.size());
      value.constant = constant(stored.constant())
                           .as_tensor(value.dtype, sizes, Layout::contiguous(sizes).strides);
    }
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
