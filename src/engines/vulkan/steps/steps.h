// For each primitive, a function that adds its dispatches to a plan and defines the group's result.
// Results are never empty.
#pragma once

#include "engines/vulkan/fusion.h"
#include "engines/vulkan/planner.h"

namespace taper::vulkan {

/// The graph must be adapted.
Plan make_plan(const Graph& graph, const Traits& traits, const PlanOptions& options = {});

void plan_pointwise(Planner& planner, const Group& group);

void plan(Planner& planner, const prim::MatMul& op, const Group& group);
void plan(Planner& planner, const prim::Convolution& op, const Group& group);
void plan(Planner& planner, const prim::Pool& op, const Group& group);
void plan(Planner& planner, const prim::Resize& op, const Group& group);
void plan(Planner& planner, const prim::Attention& op, const Group& group);

void plan(Planner& planner, const prim::Reduce& op, const Group& group);
void plan(Planner& planner, const prim::ArgReduce& op, const Group& group);
void plan(Planner& planner, const prim::CumSum& op, const Group& group);
void plan(Planner& planner, const prim::Softmax& op, const Group& group);
void plan(Planner& planner, const prim::Norm& op, const Group& group);

void plan(Planner& planner, const prim::Update& op, const Group& group);
void plan(Planner& planner, const prim::Gather& op, const Group& group);
void plan(Planner& planner, const prim::Scatter& op, const Group& group);

/// Whether the kernel takes keys and values of these head dimensions.
bool attention_fits(int64_t head_dim, int64_t value_dim, const Traits& traits);

}  // namespace taper::vulkan
