#include <array>

#include "base/layout.h"
#include "base/overloaded.h"
#include "formats/pte_dataflow.h"
#include "import/pte/vulkan_dataflow.h"
#include "listing/pte/payloads.h"

namespace taper::listing {
namespace {

std::string layout_of(const vk::TensorValue& tensor) {
  const auto name = [](const auto& names, auto value) {
    const auto code = static_cast<size_t>(value);
    if (code < names.size()) return std::string(names.at(code));
    return value == decltype(value)::Default ? "default" : fmt::format("code {}", code);
  };
  return fmt::format("{}, packing: {}",
                     name(std::array{"buffer", "3D texture", "2D texture"}, tensor.storage),
                     name(std::array{"width", "height", "channels"}, tensor.packing));
}

class VulkanLister {
 public:
  VulkanLister(const vk::Payload& payload, PayloadEditor& editor)
      : payload_(payload),
        editor_(editor),
        operators_(vk::find_operators(payload)),
        initial_values_(vk::find_states(payload, operators_)) {
    for (const auto& [written, constant] : initial_values_) states_[constant] = -1;
  }

  std::vector<Operand> list(std::span<const Operand> inputs) {
    for (size_t k = 0; k < inputs.size(); ++k) editor_.set(payload_.inputs[k], inputs[k]);
    for (int64_t k = 0; k < std::ssize(payload_.calls); ++k) add_call(payload_.calls[k], k);
    std::vector<Operand> outputs;
    outputs.reserve(payload_.outputs.size());
    for (const vk::ValueId id : payload_.outputs) outputs.push_back(read(id, "constant"));
    return outputs;
  }

 private:
  /// Empty if it is in a file of weights that was not given.
  Bytes bytes_of(const vk::Constant& constant) const {
    if (constant.key.empty()) return constant.bytes;
    const MethodContext& context = editor_.context();
    const Bytes* named = pte::find_named_data(context.program, context.external, constant.key);
    return named != nullptr ? named->slice(0, constant.size) : Bytes();
  }

  Operand add_constant(vk::ValueId id, const vk::TensorValue& tensor, const std::string& name) {
    Result result = tensor_result(element_type(tensor.dtype), tensor.sizes);
    if (tensor.constant < 0) return absent_tensor(result);
    const Bytes bytes = bytes_of(payload_.constants[tensor.constant]);
    if (bytes.size() > 0) {
      result.data =
          bytes.as_tensor(tensor.staging_dtype, tensor.sizes, contiguous_strides(tensor.sizes));
    }
    const bool is_state = states_.contains(id);
    const Operand added = editor_.add_weight(editor_.weight_name(id, name), std::move(result),
                                             bytes, is_state ? Node::State : Node::Constant);
    if (is_state) states_[id] = added.sources[0].node;
    return editor_.set(id, added);
  }

  Operand read(vk::ValueId id, const std::string& name) {
    if (const Operand* held = editor_.find(id)) return *held;
    const Overloaded readers{
        [](const auto& plain) { return literal(plain); },
        [](std::monostate) { return none(); },
        [](vk::SymInt number) { return literal(number.initial_value); },
        [&](const vk::TensorValue& tensor) { return add_constant(id, tensor, name); },
        [&](const vk::ValueList& list) {
          return list_of(list.items, [&](vk::ValueId item) { return read(item, name); });
        },
    };
    return std::visit(readers, payload_.values[id]);
  }

  void add_call(const vk::Call& call, int64_t position) {
    const std::optional<aten::Operator>& op = operators_.at(call.op);
    std::span<const aten::Formal> formals;
    if (op) formals = op->signature().formals;
    Node node = editor_.start_call(call.op, position, call.debug_handle);
    for (size_t k = 0; k + 1 < call.arguments.size(); ++k) {
      const std::string name =
          k < formals.size() ? std::string(formals[k].name) : std::to_string(k);
      take(node, name, read(call.arguments[k], node.name + "." + name));
    }
    const Dims results = vk::values_written_by(payload_, call, op);
    for (const vk::ValueId id : results) add_result(node, id);
    editor_.finish_call(std::move(node), results);
  }

  void add_result(Node& call, vk::ValueId id) {
    const vk::TensorValue* tensor = vk::tensor_at(payload_, id);
    if (tensor == nullptr) return call.results.push_back({"int"});
    const bool is_packed = call.op == vk::kPrepack;
    const ElementType element = element_type(tensor->dtype);
    call.results.push_back(is_packed ? tensor_result(element, tensor->sizes)
                                     : editor_.type_of(id, element, tensor->sizes));
    if (call.metadata.empty()) call.metadata.push_back({"storage", layout_of(*tensor)});
    if (is_packed || !initial_values_.contains(id)) return;
    read(initial_values_.at(id), call.name + ".out");
    if (const Index state = states_.at(initial_values_.at(id)); state >= 0)
      call.writes.push_back(state);
  }

  const vk::Payload& payload_;
  PayloadEditor& editor_;
  vk::Operators operators_;
  std::map<vk::ValueId, vk::ValueId> initial_values_;  ///< As `vk::find_states` gives them.
  std::map<vk::ValueId, Index> states_;  ///< By initial value. It is -1 until that is read.
};

}  // namespace

std::vector<Operand> list_payload(const vk::Payload& payload, const pte::Instruction& /*call*/,
                                  std::span<const Operand> inputs, PayloadEditor& editor) {
  return VulkanLister(payload, editor).list(inputs);
}

}  // namespace taper::listing
