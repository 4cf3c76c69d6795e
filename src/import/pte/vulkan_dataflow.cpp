#include "import/pte/vulkan_dataflow.h"

#include <algorithm>

#include "base/check.h"
#include "import/pte/operators.h"

namespace taper::vk {

const TensorValue* tensor_at(const Payload& payload, ValueId id) {
  return std::get_if<TensorValue>(&payload.values[id]);
}

void require_arguments(const Payload& payload, const pte::Instruction& call) {
  const int64_t inputs = std::ssize(payload.inputs);
  const int64_t outputs = std::ssize(payload.outputs);
  const int64_t given = std::ssize(call.arguments);
  const int64_t wanted = inputs + outputs;
  if (given == wanted) return;
  // ExecuTorch writes such calls, and its own runtime refuses them.
  const bool may_have_buffers = given < wanted && given >= inputs;
  throw Error(ErrorKind::InvalidFile,
              fmt::format("a Vulkan delegate has {} inputs and {} outputs, but is called with {} "
                          "arguments",
                          inputs, outputs, given),
              "",
              may_have_buffers ? "if the model changes its buffers, lower it with the option "
                                 "alias_buffer_mutations"
                               : "");
}

Dims results_of(const Payload& payload, const Call& call) {
  require(!call.arguments.empty(), "{} has no arguments", call.op);
  const auto* list = std::get_if<ValueList>(&payload.values[call.arguments.back()]);
  return list != nullptr ? list->items : Dims{call.arguments.back()};
}

Dims values_written_by(const Payload& payload, const Call& call,
                       const std::optional<aten::Operator>& op) {
  Dims written = results_of(payload, call);
  if (!op) return written;
  const std::vector<aten::Formal>& formals = op->signature().formals;
  for (size_t k = 0; k < std::min(formals.size(), call.arguments.size() - 1); ++k) {
    if (formals[k].written && std::ranges::count(written, call.arguments[k]) == 0)
      written.push_back(call.arguments[k]);
  }
  return written;
}

Operators find_operators(const Payload& payload) {
  Operators operators;
  for (const Call& call : payload.calls) {
    if (!operators.contains(call.op)) operators.emplace(call.op, find_vulkan_operator(call.op));
  }
  return operators;
}

std::map<ValueId, ValueId> find_states(const Payload& payload, const Operators& operators) {
  std::map<ValueId, ValueId> states;
  std::map<ValueId, ValueId> prepacked;
  for (const Call& call : payload.calls) {
    for (const ValueId id : values_written_by(payload, call, operators.at(call.op))) {
      const TensorValue* tensor = tensor_at(payload, id);
      if (tensor != nullptr && tensor->constant >= 0) states[id] = id;
      if (prepacked.contains(id)) states[id] = prepacked[id];
    }
    if (call.op == kPrepack) prepacked[call.arguments.back()] = call.arguments[0];
  }
  return states;
}

}  // namespace taper::vk
