#include "engines/vulkan/steps/steps.h"

#include "base/check.h"
#include "plan/memory_plan.h"

namespace taper::vulkan {
namespace {

void plan_group(Planner& planner, const Group& group) {
  const Node& head = planner.graph()[group.head()];
  if (product(points_of(planner.graph(), group.result())) == 0) {
    planner.result(group.result(), identity_order(head.type.rank()));
  } else if (group.viewed_until) {
    const Place stored = planner.place(head.operands[0]);
    planner.define(group.result(), {stored.buffer, head.type.dtype, stored.layout});
  } else if (is_pointwise(head)) {
    plan_pointwise(planner, group);
  } else if (head.op.is_view()) {
    planner.define_view(group.head());
  } else {
    head.op.visit([&](const auto& op) {
      if constexpr (requires { plan(planner, op, group); }) {
        plan(planner, op, group);
      } else {
        unsupported("the Vulkan engine has no kernel for {}", head.op.name());
      }
    });
  }
}

}  // namespace

Plan make_plan(const Graph& graph, const Traits& traits, const PlanOptions& options) {
  const std::vector<Group> groups = fuse(graph);
  Dims times(graph.size());
  for (const Group& group : groups) {
    for (const NodeId id : group.nodes) times[id] = group.viewed_until.value_or(group.result());
  }
  Planner planner(graph, find_updates_in_place(graph, times, options.carried), traits, options);
  for (const Group& group : groups) {
    Work work = work_of(graph, group.nodes);
    // A failure is reported at the first origin.
    Origins origins;
    for (const NodeId id : group.nodes) {
      if (can_fail(graph[id])) merge_origins(origins, graph[id].origins);
    }
    merge_origins(origins, work.origins);
    work.origins = std::move(origins);
    planner.begin_group(std::move(work));
    plan_group(planner, group);
  }
  return std::move(planner).finish();
}

}  // namespace taper::vulkan
