// Depthwise and narrowly grouped convolutions, a slice of the image at a time.
//
// A slice is a few vectors of channels of a strip of rows, padded, in a buffer that stays in the
// cache. If a plain convolution feeds the filter, it writes straight into that buffer, and its
// result, the largest tensor of an inverted residual block, never reaches memory.
#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

bool runs_in_slices(const Graph& graph, const Machine& machine, const Group& group);

/// Makes each convolution that should fill another's slices the `feeder` of that one's group.
void join_feeders(const Graph& graph, const Machine& machine, std::vector<Group>& groups);

void plan_slices(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
