#include "base/check.h"
#include "listing/pte/payloads.h"

namespace taper::listing {

std::vector<Operand> list_payload(const Outline& outline, const pte::Instruction& /*call*/,
                                  std::span<const Operand> inputs, PayloadEditor& editor) {
  for (int64_t id = 0; id < std::ssize(outline.values); ++id) {
    const Outline::Value& value = outline.values[id];
    if (value.op == prim::Input::kName) {
      require(id < std::ssize(inputs), "a delegate is called with too few arguments");
      editor.set(id, inputs[id]);
      continue;
    }
    const ElementType element = element_type(value.dtype);
    Result result = value.varies ? editor.type_of(id, element, value.largest)
                                 : tensor_result(element, value.largest);
    Node call = editor.start_call(value.op, id, id);
    if (!value.is_computed()) {
      editor.set(id, editor.add_weight(editor.weight_name(id, call.name), std::move(result), {}));
      continue;
    }
    for (const int64_t operand : value.operands)
      take(call, std::to_string(call.arguments.size()), *editor.find(operand));
    call.results = {std::move(result)};
    editor.finish_call(std::move(call), {id});
  }
  std::vector<Operand> outputs;
  outputs.reserve(outline.outputs.size());
  for (const int64_t id : outline.outputs) outputs.push_back(*editor.find(id));
  return outputs;
}

}  // namespace taper::listing
