#include "emit/delegates/vulkan/narrowing.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/elements.h"
#include "emit/delegator.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {
namespace {

/// What holding a value in 32 bits may do to it, or null if nothing.
const char* effect_on(const Graph& graph, NodeId id) {
  const DType dtype = graph[id].type.dtype;
  if (dtype == DType::Float64) return "float64 is rounded to float32";
  if (dtype != DType::Int64) return nullptr;
  const Bounds values = bounds_of(graph, id);
  return intersect(values, {INT32_MIN, INT32_MAX}) == values ? nullptr : "int64 wraps at 32 bits";
}

}  // namespace

void NarrowedOperators::add(const Graph& graph, const Stage& stage, const Specs& specs) {
  if (!specs.downcast_64_bit) return;
  // An index that is in range fits, so what only leads to indices does not count.
  std::set<NodeId> counted(stage.outputs.begin(), stage.outputs.end());
  std::string location;
  for (const NodeId id : stage.nodes | std::views::reverse) {
    const Node& node = graph[id];
    if (!counted.contains(id) && !is_float(node.type.dtype)) continue;
    std::vector<NodeId> values = node.operands;
    if (node.op.is<prim::Gather>()) values.resize(1);
    counted.insert(values.begin(), values.end());
    values.push_back(id);
    for (const NodeId value : values) {
      const char* effect = effect_on(graph, value);
      if (effect == nullptr) continue;
      effects_.insert(effect);
      names_.insert(emit::operator_name(node));
      location = location_of(node.origins);
    }
  }
  if (first_location_.empty()) first_location_ = location;
}

void NarrowedOperators::warn(std::vector<std::string>& warnings) {
  if (names_.empty()) return;
  if (!position_) {
    position_ = warnings.size();
    warnings.emplace_back();
  }
  warnings[*position_] = fmt::format(
      "on ExecuTorch's Vulkan delegate, {} in {}; the spec downcast_64_bit=false leaves them to "
      "the CPU\n  at {}",
      fmt::join(effects_, " and "), fmt::join(names_, ", "), first_location_);
}

}  // namespace taper::emit::vulkan
