#include "formats/vulkan.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/overloaded.h"
#include "formats/flat.h"
#include "formats/vulkan_generated.h"

namespace taper::vk {
namespace {

namespace fb = taper::fb::vk;

using flat::numbers;
using flat::tables;
using flat::text;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

/// In the order of their codes.
constexpr std::array kDTypes = {DType::Bool,    DType::UInt8,   DType::Int8,    DType::Int32,
                                DType::Float16, DType::Float32, DType::Float64, DType::Int64};
constexpr int8_t kUnsetDType = 127;

/// The offset of a constant that lies in named data.
constexpr uint64_t kInNamedData = UINT64_MAX;

constexpr flat::Magic kMagic = {'V', 'H', '0', '0'};

// Reading

DType dtype_from_code(int8_t code) {
  require(code >= 0 && code < std::ssize(kDTypes), "a tensor is of no known type");
  return kDTypes.at(code);
}

TensorValue read_tensor(const fb::VkTensor& stored) {
  const int8_t staging = stored.staging_datatype();
  TensorValue tensor{
      .dtype = dtype_from_code(stored.datatype()),
      .staging_dtype = dtype_from_code(staging == kUnsetDType ? stored.datatype() : staging),
      .sizes = numbers<int64_t>(stored.dims()),
      .constant = std::max(stored.constant_id(), -1),
      .memory_object = std::max(stored.mem_obj_id(), -1),
      .storage = Storage{stored.storage_type()},
      .packing = Packing{stored.memory_layout()}};
  require(std::ssize(tensor.sizes) <= kMaxRank, "a tensor has {} axes", tensor.sizes.size());
  return tensor;
}

Value read_value(const fb::VkValue& value) {
  if (const auto* tensor = value.value_as_VkTensor()) return read_tensor(*tensor);
  if (const auto* number = value.value_as_Int()) return number->int_val();
  if (const auto* flag = value.value_as_Bool()) return flag->bool_val();
  if (const auto* number = value.value_as_Double()) return number->double_val();
  if (const auto* string = value.value_as_String()) return text(string->string_val());
  if (const auto* number = value.value_as_SymInt()) return SymInt{number->value()};
  if (const auto* list = value.value_as_IntList()) return numbers<int64_t>(list->items());
  if (const auto* list = value.value_as_DoubleList()) return numbers<double>(list->items());
  if (const auto* list = value.value_as_BoolList()) return numbers<bool>(list->items());
  if (const auto* list = value.value_as_ValueList())
    return ValueList{numbers<ValueId>(list->items())};
  require(value.value_type() == fb::GraphTypes::Null, "a value is of no known kind");
  return {};
}

Constant read_constant(const fb::VkBytes& stored, const Bytes& data) {
  require(stored.length() <= INT64_MAX, "a constant has an impossible size");
  const auto size = static_cast<int64_t>(stored.length());
  if (stored.offset() != kInNamedData) return {"", size, data.slice(stored.offset(), size)};
  require(!text(stored.named_key()).empty(), "a constant has neither data nor a key");
  return {text(stored.named_key()), size};
}

void check_indices(const Payload& payload) {
  const auto check = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids)
      require(id >= 0 && id < std::ssize(payload.values), "value {} does not exist", id);
  };
  check(payload.inputs);
  check(payload.outputs);
  for (const Call& call : payload.calls) check(call.arguments);
  for (const Value& value : payload.values) {
    if (const auto* tensor = std::get_if<TensorValue>(&value)) {
      require(tensor->constant < std::ssize(payload.constants), "constant {} does not exist",
              tensor->constant);
    } else if (const auto* list = std::get_if<ValueList>(&value)) {
      check(list->items);
      for (const ValueId id : list->items)
        require(!std::holds_alternative<ValueList>(payload.values[id]), "a list holds a list");
    }
  }
}

// Writing. Each part is made in a statement of its own, so that the bytes do not depend on the
// compiler's order of evaluating arguments.

int8_t dtype_code(DType dtype) {
  if (!has_code(dtype)) unsupported("a Vulkan payload cannot hold {} tensors", to_string(dtype));
  return static_cast<int8_t>(std::ranges::find(kDTypes, dtype) - kDTypes.begin());
}

Offset<fb::VkTensor> write_tensor(FlatBufferBuilder& out, const TensorValue& tensor) {
  return fb::CreateVkTensor(out, dtype_code(tensor.dtype), numbers<uint32_t>(out, tensor.sizes),
                            static_cast<int32_t>(tensor.constant),
                            static_cast<int32_t>(tensor.memory_object),
                            static_cast<uint8_t>(tensor.storage),
                            static_cast<uint8_t>(tensor.packing), dtype_code(tensor.staging_dtype));
}

Offset<fb::VkValue> write_value(FlatBufferBuilder& out, const Value& value) {
  const auto tagged = [&]<typename Table>(Offset<Table> table) {
    return fb::CreateVkValue(out, fb::GraphTypesTraits<Table>::enum_value, table.Union());
  };
  const Overloaded writers{
      [&](std::monostate) { return tagged(fb::CreateNull(out)); },
      [&](int64_t number) { return tagged(fb::CreateInt(out, number)); },
      [&](bool flag) { return tagged(fb::CreateBool(out, flag)); },
      [&](double number) { return tagged(fb::CreateDouble(out, number)); },
      [&](const std::string& text) {
        return tagged(fb::CreateString(out, out.CreateString(text)));
      },
      [&](const TensorValue& tensor) { return tagged(write_tensor(out, tensor)); },
      [&](SymInt number) {
        return tagged(fb::CreateSymInt(out, static_cast<int32_t>(number.initial_value)));
      },
      [&](const Dims& list) { return tagged(fb::CreateIntList(out, out.CreateVector(list))); },
      [&](const std::vector<double>& list) {
        return tagged(fb::CreateDoubleList(out, out.CreateVector(list)));
      },
      [&](const std::vector<bool>& list) {
        return tagged(fb::CreateBoolList(out, out.CreateVector(list)));
      },
      [&](const ValueList& list) {
        return tagged(fb::CreateValueList(out, numbers<int32_t>(out, list.items)));
      },
  };
  return std::visit(writers, value);
}

Offset<fb::OperatorCall> write_call(FlatBufferBuilder& out, const Call& call) {
  const auto name = out.CreateSharedString(call.op);
  return fb::CreateOperatorCall(out, static_cast<uint32_t>(call.debug_handle), name,
                                numbers<int32_t>(out, call.arguments));
}

}  // namespace

bool has_code(DType dtype) { return std::ranges::find(kDTypes, dtype) != kDTypes.end(); }

Payload read(const Bytes& bytes) {
  const auto [graph, data] = flat::payload_sections(bytes, kMagic);
  flatbuffers::Verifier verifier = flat::verifier_for(graph, graph.size());
  require(fb::VerifyVkGraphBuffer(verifier), "it is damaged: its graph does not verify");
  const fb::VkGraph& stored = *fb::GetVkGraph(graph.data());

  const flat::Allowance allowance(graph);
  Payload payload;
  for (const fb::VkValue* value : tables(stored.values()))
    payload.values.push_back(read_value(*value));
  for (const fb::OperatorCall* call : tables(stored.chain()))
    payload.calls.push_back({text(call->name()), numbers<ValueId>(call->args()), call->node_id()});
  payload.inputs = numbers<ValueId>(stored.input_ids());
  payload.outputs = numbers<ValueId>(stored.output_ids());
  for (const fb::VkBytes* constant : tables(stored.constants()))
    payload.constants.push_back(read_constant(*constant, data));
  check_indices(payload);
  return payload;
}

std::string serialize(const Payload& payload) {
  FlatBufferBuilder out;
  out.ForceDefaults(true);  // Or else -0.0 would be dropped as equal to the default.
  std::string data;
  const auto write_constant = [&](FlatBufferBuilder& to, const Constant& constant) {
    const uint64_t offset = constant.key.empty() ? data.size() : kInNamedData;
    if (constant.key.empty())
      flat::append_section(data, constant.bytes.data(), constant.bytes.size());
    return fb::CreateVkBytes(to, offset, constant.size, to.CreateString(constant.key));
  };
  const auto version = out.CreateString("0");
  const auto calls = tables(out, payload.calls, write_call);
  const auto values = tables(out, payload.values, write_value);
  const auto inputs = numbers<uint32_t>(out, payload.inputs);
  const auto outputs = numbers<uint32_t>(out, payload.outputs);
  const auto constants = tables(out, payload.constants, write_constant);
  const auto shaders = out.CreateVector(std::vector<Offset<fb::VkBytes>>());
  fb::FinishVkGraphBuffer(
      out, fb::CreateVkGraph(out, version, calls, values, inputs, outputs, constants, shaders));
  return flat::payload_bytes(kMagic, out, data);
}

}  // namespace taper::vk
