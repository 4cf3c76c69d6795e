// A run is cut into submissions, since kernel drivers reset a GPU that takes too long over one.
#pragma once

#include <vector>

#include "engines/vulkan/plan.h"

namespace taper::vulkan {

/// Each has about `most_flops` of work at most, unless a single workgroup has more.
std::vector<Submission> cut_into_submissions(const Plan& plan, int64_t most_flops);

/// What restores the carried tensors once the first `finished` dispatches, and perhaps a part of
/// the next, have run.
std::vector<Slice> undo_after(const Plan& plan, size_t finished);

}  // namespace taper::vulkan
