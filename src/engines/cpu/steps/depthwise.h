// Depthwise and narrowly grouped convolutions, a channel block of the image at a time.
//
// A channel block is a few vectors of channels of a strip of rows, padded, in a buffer that stays
// in the cache. If a plain convolution feeds the filter, it writes straight into that buffer, and
// its result, the largest tensor of an inverted residual block, never reaches memory.
#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

bool runs_in_channel_blocks(const Graph& graph, const Machine& machine, const Group& group);

/// Whether a convolution has the form to fill the channel blocks of the filter that alone reads it.
bool can_feed(const Graph& graph, const Group& feeder, const Group& filter);
/// Whether a group with such a `feeder` is quicker than the two apart, at the graph's sizes.
bool should_feed(const Graph& graph, const Machine& machine, const Group& fused);

void plan_channel_blocks(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
