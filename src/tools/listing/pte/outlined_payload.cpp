#include "tools/listing/pte/outlined_payload.h"

#include "base/check.h"
#include "base/layout.h"

namespace taper::listing {
namespace {

Result result_of(const Outline::Value& value) {
  Result result = tensor_result(element_type(pte::dtype_code(value.dtype)), value.largest);
  if (value.varies) result.type.insert(result.type.find('[') + 1, "≤ ");
  return result;
}

}  // namespace

std::vector<Operand> list_outline(const MethodContext& context, const Outline& outline,
                                  Index delegate, std::span<const Operand> inputs) {
  const int64_t instruction = context.graph[delegate].instruction;
  std::vector<Operand> listed;
  for (const Outline::Value& value : outline.values) {
    const int64_t handle = std::ssize(listed);
    if (value.op == prim::Input::kName) {
      require(listed.size() < inputs.size(), "a delegate is called with too few arguments");
      listed.push_back(inputs[handle]);
      continue;
    }
    Node node{.kind = Node::Constant,
              .name = fmt::format("{}_{}_{}", value.op, instruction, handle),
              .results = {result_of(value)},
              .parent = delegate};
    if (!value.is_computed()) {
      listed.push_back(context.graph.refer_to({{context.graph.add(std::move(node))}}));
      continue;
    }
    node.kind = Node::Call;
    node.op = value.op;
    node.origins = value.origins;
    node.instruction = instruction;
    node.debug_handle = handle;
    for (const int64_t operand : value.operands)
      take(node, std::to_string(node.arguments.size()), listed[operand]);
    listed.push_back(context.graph.refer_to({{context.graph.add_instruction(std::move(node))}}));
  }
  return permuted(listed, outline.outputs);
}

}  // namespace taper::listing
