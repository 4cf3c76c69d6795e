#include "listing/pte/payload_editor.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/pte_dataflow.h"

namespace taper::listing {

PayloadEditor::PayloadEditor(const MethodContext& context, Index delegate)
    : context_(context), delegate_(delegate), instruction_(context.graph[delegate].instruction) {
  const auto is_dynamic = [&](pte::ValueId id) {
    const pte::TensorValue* tensor = pte::tensor_at(context.plan, id);
    return tensor != nullptr && tensor->is_dynamic;
  };
  has_unknown_sizes_ =
      !context.source.values.contains(instruction_) &&
      std::ranges::any_of(context.plan.instructions[instruction_].arguments, is_dynamic);
}

Result PayloadEditor::type_of(int64_t value, const ElementType& element,
                              const Dims& largest) const {
  return tensor_result(
      element, largest,
      has_unknown_sizes_ ? upper_bounds(largest) : context_.noted(value, instruction_).shape);
}

std::string PayloadEditor::weight_name(int64_t value, const std::string& otherwise) const {
  const std::string name = context_.noted(value, instruction_).name;
  return name.empty() ? otherwise : name;
}

Operand PayloadEditor::add_weight(std::string name, Result result, const Bytes& bytes,
                                  Node::Kind kind) {
  const Index node = context_.graph.add(
      {.kind = kind, .name = std::move(name), .results = {std::move(result)}, .parent = delegate_});
  context_.ledger.claim(bytes, "constants", context_.qualified(context_.graph[node].name));
  return context_.graph.refer_to({{node}});
}

Node PayloadEditor::start_call(const std::string& op, int64_t position,
                               int64_t debug_handle) const {
  const auto& origins = context_.source.delegated_origins;
  const auto known = origins.find({instruction_, debug_handle});
  return {.kind = Node::Call,
          .name = fmt::format("{}_{}_{}", base_name(op), instruction_, position),
          .op = op,
          .origins = known == origins.end() ? Origins() : known->second,
          .parent = delegate_,
          .instruction = instruction_,
          .debug_handle = debug_handle};
}

void PayloadEditor::finish_call(Node call, const Dims& results) {
  const Index added = context_.graph.add_instruction(std::move(call));
  for (int64_t k = 0; k < std::ssize(results); ++k)
    set(results[k], context_.graph.refer_to({{added, k}}));
}

const Operand* PayloadEditor::find(int64_t value) const {
  const auto found = held_.find(value);
  return found == held_.end() ? nullptr : &found->second;
}

}  // namespace taper::listing
