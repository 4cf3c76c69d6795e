// For each primitive, a function that adds its steps to a plan and defines the group's result.
// Results are never empty. Those of rarer primitives are marked cold, which optimizes them for
// size, but not the steps that they add.
#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

/// The group may end in a `Quantize`, or be a `Dequantize`.
void plan_elementwise(Planner& planner, const Group& group);
void plan_rotation(Planner& planner, const Rotation& rotation, NodeId result);
/// For a group of which `writes_cache` holds.
void plan_cache_write(Planner& planner, const prim::Scatter& op, const Group& group);

void plan(Planner& planner, const prim::MatMul& op, const Group& group);
void plan(Planner& planner, const prim::Convolution& op, const Group& group);
void plan(Planner& planner, const prim::Attention& op, const Group& group);
void plan(Planner& planner, const prim::Pool& op, const Group& group);
void plan(Planner& planner, const prim::Resize& op, const Group& group);
void plan(Planner& planner, const prim::Resample& op, const Group& group);
void plan(Planner& planner, const prim::GridSample& op, const Group& group);
void plan(Planner& planner, const prim::RoiAlign& op, const Group& group);
void plan(Planner& planner, const prim::EmbeddingBag& op, const Group& group);
void plan(Planner& planner, const prim::Fft& op, const Group& group);
void plan(Planner& planner, const prim::Factorize& op, const Group& group);
void plan(Planner& planner, const prim::ApplyFactors& op, const Group& group);

void plan(Planner& planner, const prim::FakeQuantize& op, const Group& group);

void plan(Planner& planner, const prim::Softmax& op, const Group& group);
void plan(Planner& planner, const prim::Norm& op, const Group& group);
void plan(Planner& planner, const prim::Reduce& op, const Group& group);
void plan(Planner& planner, const prim::ArgReduce& op, const Group& group);
void plan(Planner& planner, const prim::CumSum& op, const Group& group);
void plan(Planner& planner, const prim::Scan& op, const Group& group);
void plan(Planner& planner, const prim::Nonzero& op, const Group& group);
void plan(Planner& planner, const prim::SearchSorted& op, const Group& group);
void plan(Planner& planner, const prim::Quickselect& op, const Group& group);

void plan_view(Planner& planner, NodeId id);
void plan(Planner& planner, const prim::Iota& op, const Group& group);
void plan(Planner& planner, const prim::SizeValue& op, const Group& group);
void plan(Planner& planner, const prim::Sort& op, const Group& group);
void plan(Planner& planner, const prim::Check& op, const Group& group);
void plan(Planner& planner, const prim::Update& op, const Group& group);
void plan(Planner& planner, const prim::Concat& op, const Group& group);
void plan(Planner& planner, const prim::Pad& op, const Group& group);
void plan(Planner& planner, const prim::Gather& op, const Group& group);
void plan(Planner& planner, const prim::Scatter& op, const Group& group);
void plan(Planner& planner, const prim::ScatterReduce& op, const Group& group);
void plan(Planner& planner, const prim::Bitcast& op, const Group& group);
void plan(Planner& planner, const prim::Random& op, const Group& group);

}  // namespace taper::cpu
