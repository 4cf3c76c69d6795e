#include "tools/listing/pte/vulkan_payload.h"

#include <array>
#include <set>

#include "base/check.h"
#include "base/layout.h"
#include "base/overloaded.h"
#include "formats/pte_dataflow.h"
#include "import/pte/vulkan_dataflow.h"

namespace taper::listing {
namespace {

using vk::ValueId;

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

class PayloadLister {
 public:
  PayloadLister(const MethodContext& context, const vk::Payload& payload, Index delegate)
      : context_(context),
        payload_(payload),
        delegate_(delegate),
        instruction_(context.graph[delegate].instruction),
        operators_(vk::find_operators(payload)) {
    for (const auto& [written, constant] : vk::find_states(payload, operators_))
      states_.insert(constant);
  }

  std::vector<Operand> list(const std::vector<Operand>& inputs) {
    for (size_t k = 0; k < inputs.size(); ++k) written_[payload_.inputs[k]] = inputs[k];
    for (size_t k = 0; k < payload_.calls.size(); ++k) add_call(payload_.calls[k], k);
    std::vector<Operand> outputs;
    outputs.reserve(payload_.outputs.size());
    for (const ValueId id : payload_.outputs) outputs.push_back(read(id, "constant"));
    return outputs;
  }

 private:
  const vk::TensorValue* tensor_at(ValueId id) const { return vk::tensor_at(payload_, id); }

  Result type_of(ValueId id) const {
    const vk::TensorValue* tensor = tensor_at(id);
    if (tensor == nullptr) return {"int"};
    return tensor_result(element_type(pte::dtype_code(tensor->dtype)), tensor->sizes);
  }

  /// Empty if it is in a file of weights that was not given.
  Bytes bytes_of(const vk::Constant& constant) const {
    if (constant.key.empty()) return constant.bytes;
    const Bytes* named = pte::find_named_data(context_.program, context_.external, constant.key);
    return named != nullptr ? named->slice(0, constant.size) : Bytes();
  }

  Operand add_constant(ValueId id, const std::string& name) {
    const vk::TensorValue& tensor = *tensor_at(id);
    if (tensor.constant < 0) return {type_of(id).type};
    const Bytes bytes = bytes_of(payload_.constants[tensor.constant]);
    Result result = type_of(id);
    if (bytes.size() > 0) {
      result.data =
          bytes.as_tensor(tensor.staging_dtype, tensor.sizes, contiguous_strides(tensor.sizes));
    }
    const Index node =
        context_.graph.add({.kind = states_.contains(id) ? Node::State : Node::Constant,
                            .name = name,
                            .results = {std::move(result)},
                            .parent = delegate_});
    if (!payload_.constants[tensor.constant].key.empty())
      context_.ledger.claim(bytes, "constants", context_.qualified(context_.graph[node].name));
    return written_[id] = context_.graph.refer_to({{node}});
  }

  Operand read(ValueId id, const std::string& name) {
    if (const auto found = written_.find(id); found != written_.end()) return found->second;
    const Overloaded readers{
        [](const auto& plain) { return literal(plain); },
        [](std::monostate) { return none(); },
        [](vk::SymInt number) { return literal(number.initial_value); },
        [&](const vk::TensorValue& /*tensor*/) { return add_constant(id, name); },
        [&](const vk::ValueList& list) {
          return list_of(list.items, [&](ValueId item) { return read(item, name); });
        },
    };
    return std::visit(readers, payload_.values[id]);
  }

  void add_call(const vk::Call& call, size_t position) {
    const std::optional<aten::Operator>& op = operators_.at(call.op);
    std::span<const aten::Formal> formals;
    if (op) formals = op->signature().formals;
    Node node{.kind = Node::Call,
              .name = fmt::format("{}_{}_{}", base_name(call.op), instruction_, position),
              .op = call.op,
              .parent = delegate_,
              .instruction = instruction_,
              .debug_handle = call.debug_handle};
    const auto known = context_.source.delegated_origins.find({instruction_, call.debug_handle});
    if (known != context_.source.delegated_origins.end()) node.origins = known->second;

    for (size_t k = 0; k + 1 < call.arguments.size(); ++k) {
      const ValueId id = call.arguments[k];
      const std::string name =
          k < formals.size() ? std::string(formals[k].name) : std::to_string(k);
      take(node, name, read(id, node.name + "." + name));
    }
    const Dims results = vk::values_written_by(payload_, call, op);
    for (const ValueId id : results) {
      node.results.push_back(type_of(id));
      const vk::TensorValue* tensor = tensor_at(id);
      if (tensor == nullptr) continue;
      if (node.metadata.empty()) node.metadata.push_back({"storage", layout_of(*tensor)});
      if (tensor->constant >= 0) read(id, node.name + ".out");
    }
    const Index added = context_.graph.add_instruction(std::move(node));
    for (int64_t k = 0; k < std::ssize(results); ++k)
      written_[results[k]] = context_.graph.refer_to({{added, k}});
  }

  const MethodContext& context_;
  const vk::Payload& payload_;
  Index delegate_;
  int64_t instruction_;
  vk::Operators operators_;
  std::set<ValueId> states_;  ///< The constants that are initial values.
  std::map<ValueId, Operand> written_;
};

}  // namespace

std::vector<Operand> list_payload(const MethodContext& context, const vk::Payload& payload,
                                  Index delegate, const std::vector<Operand>& inputs) {
  return PayloadLister(context, payload, delegate).list(inputs);
}

}  // namespace taper::listing
