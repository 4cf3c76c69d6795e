#include "plan/constant_key.h"

#include <fmt/format.h>

#include "base/layout.h"
#include "passes/optimize.h"

namespace taper {

ConstantKey constant_key(const Graph& graph, NodeId id) {
  ConstantKey key;
  const std::vector<NodeId> steps = ancestors(graph, {&id, 1});
  for (const NodeId step : steps) {
    const Node& node = graph[step];
    key.text +=
        fmt::format(";{} {} {}", node.op.name(), node.op.attribute_text(), to_string(node.type));
    for (const NodeId operand : node.operands)
      key.text += fmt::format(" %{}", std::ranges::lower_bound(steps, operand) - steps.begin());
    const auto* constant = node.op.as<prim::Constant>();
    if (constant != nullptr && constant->tensor.element_count() <= kFoldLimit) {
      // Each new shape folds such a constant anew, at another address.
      key.text += bytes_of(contiguous(constant->tensor));
    } else if (constant != nullptr) {
      key.text +=
          fmt::format("@{}{}", constant->tensor.data(), to_string(constant->tensor.strides()));
      key.sources.push_back(constant->tensor.owner());
    }
  }
  return key;
}

}  // namespace taper
