#include "engines/vulkan/submissions.h"

#include <algorithm>
#include <cmath>

namespace taper::vulkan {
namespace {

/// A GPU does about this many operations in the time that it moves a byte.
constexpr double kFlopsPerByte = 8;
/// Even an empty dispatch takes time, on a phone some tens of microseconds.
constexpr size_t kMostSlicesPerSubmission = 2048;
/// Each slice is at least a row of workgroups, and rows are limited.
constexpr int64_t kMostSlicesPerDispatch = 4096;

/// The few dispatches of a group of nodes are each charged for all its work, which errs safely.
double estimate_flops(const Dispatch& dispatch) {
  const Work& work = *dispatch.info->work;
  return work.flops + (kFlopsPerByte * static_cast<double>(work.bytes));
}

}  // namespace

std::vector<Submission> cut_into_submissions(const Plan& plan, int64_t most_flops) {
  std::vector<Submission> submissions;
  double filled = 0;
  bool can_restore = true;
  for (size_t k = 0; k < plan.dispatches.size(); ++k) {
    const Dispatch& dispatch = plan.dispatches[k];
    const double share = estimate_flops(dispatch) / static_cast<double>(most_flops);
    const int64_t most_parts =
        std::min<int64_t>(dispatch.parameters.groups, kMostSlicesPerDispatch);
    const auto parts =
        static_cast<int64_t>(std::max(std::min<double>(std::ceil(share), most_parts), 1.0));
    for (int64_t part = 0; part < parts; ++part) {
      filled += share / parts;
      if (submissions.empty() || filled > 1 || part > 0 ||
          submissions.back().slices.size() == kMostSlicesPerSubmission) {
        submissions.push_back({{}, can_restore});
        filled = share / parts;
      }
      submissions.back().slices.push_back({k, part, parts});
      // A plan undoes all its writes to carried tensors, or none.
      if (plan.buffers[dispatch.buffers[0]].kind == Buffer::Carried && plan.undo.empty())
        can_restore = false;
    }
  }
  return submissions;
}

std::vector<Slice> undo_after(const Plan& plan, size_t finished) {
  // A write comes after all that saves what it replaces. Until that is whole, nothing is lost.
  std::vector<bool> is_missing(plan.buffers.size());
  const auto leave_out = [&](const Dispatch& dispatch) {
    const size_t output = dispatch.buffers[0];
    is_missing[output] = plan.buffers[output].kind != Buffer::Carried;
  };
  std::ranges::for_each(std::span(plan.dispatches).subspan(finished), leave_out);
  std::vector<Slice> slices;
  for (size_t k = 0; k < plan.undo.size(); ++k) {
    if (std::ranges::any_of(plan.undo[k].buffers, [&](size_t used) { return is_missing[used]; })) {
      leave_out(plan.undo[k]);
    } else {
      slices.push_back({k});
    }
  }
  return slices;
}

}  // namespace taper::vulkan
