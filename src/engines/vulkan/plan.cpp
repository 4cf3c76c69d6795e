#include "engines/vulkan/plan.h"

#include <algorithm>

#include "base/integers.h"
#include "engines/vulkan/submissions.h"
#include "plan/memory_plan.h"

namespace taper::vulkan {
namespace {

/// Dispatches that write this much fill any device, so overlapping them would only cost memory.
constexpr int64_t kMostOverlappedBytes = int64_t{32} << 20;

/// Each dispatch goes as early as the earlier reads and writes of its buffers allow.
void assign_levels(Plan& plan) {
  Dims written(plan.buffers.size(), -1);
  Dims used(plan.buffers.size(), -1);
  int64_t highest = 0;
  int64_t floor = 0;
  int64_t bytes_since_floor = 0;
  for (Dispatch& dispatch : plan.dispatches) {
    const size_t output = dispatch.buffers[0];
    if (bytes_since_floor > kMostOverlappedBytes) floor = highest, bytes_since_floor = 0;
    if (plan.buffers[output].kind == Buffer::Scratch)
      bytes_since_floor += plan.buffers[output].bytes;
    dispatch.level = std::max(floor, used[output] + 1);
    for (const size_t buffer : dispatch.buffers)
      dispatch.level = std::max(dispatch.level, written[buffer] + 1);
    for (const size_t buffer : dispatch.buffers)
      used[buffer] = std::max(used[buffer], dispatch.level);
    written[output] = dispatch.level;
    highest = std::max(highest, dispatch.level);
  }
  std::ranges::stable_sort(plan.dispatches, {}, &Dispatch::level);

  std::ranges::reverse(plan.undo);
  for (Dispatch& dispatch : plan.undo) {
    dispatch.level = ++highest;
    for (const size_t buffer : dispatch.buffers) {
      if (plan.buffers[buffer].kind == Buffer::Scratch) plan.buffers[buffer].kind = Buffer::Saved;
    }
  }
}

/// Each buffer's lifetime, in levels. A buffer that nothing uses has no bytes.
std::vector<Lifetime> find_lifetimes(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (const std::vector<Dispatch>* dispatches : {&plan.dispatches, &plan.undo}) {
    for (const Dispatch& dispatch : *dispatches) {
      for (const size_t buffer : dispatch.buffers) {
        Lifetime& life = lifetimes[buffer];
        life = {plan.buffers[buffer].bytes, life.bytes == 0 ? dispatch.level : life.first,
                dispatch.level};
      }
    }
  }
  return lifetimes;
}

/// Buffers that end beyond the largest allocation are planned anew, in a further arena.
void place_scratch(Plan& plan, std::vector<Lifetime> lifetimes, const Traits& traits) {
  const auto is_placed = [](const Lifetime& life) { return life.bytes == 0; };
  for (size_t arena = Buffer::Scratch; !std::ranges::all_of(lifetimes, is_placed);
       arena = plan.arena_bytes.size()) {
    if (arena != Buffer::Scratch) plan.arena_bytes.push_back(0);
    const Dims offsets = plan_memory(lifetimes, traits.alignment).offsets;
    for (size_t k = 0; k < lifetimes.size(); ++k) {
      const int64_t end = offsets[k] + lifetimes[k].bytes;
      if (is_placed(lifetimes[k]) || (offsets[k] > 0 && end > traits.largest_allocation)) continue;
      plan.buffers[k].position = offsets[k];
      plan.buffers[k].arena = arena;
      plan.arena_bytes[arena] = std::max(plan.arena_bytes[arena], end);
      lifetimes[k].bytes = 0;
    }
  }
}

}  // namespace

void arrange(Plan& plan, const Traits& traits) {
  const int64_t alignment = traits.alignment;
  assign_levels(plan);
  plan.submissions = cut_into_submissions(plan, traits.submission_flops);
  std::vector<Lifetime> lifetimes = find_lifetimes(plan);
  const auto is_unused = [&](const Transfer& tensor) {
    return lifetimes[tensor.buffer].bytes == 0;
  };
  std::erase_if(plan.inputs, is_unused);
  std::erase_if(plan.carried, is_unused);
  for (int64_t k = 0; k < std::ssize(plan.carried); ++k)
    plan.buffers[plan.carried[k].buffer].position = k;

  std::vector<Constant> constants;
  plan.arena_bytes[Buffer::Download] =
      (std::ssize(plan.dispatches) + std::ssize(plan.undo)) * alignment;
  for (size_t k = 0; k < plan.buffers.size(); ++k) {
    Buffer& buffer = plan.buffers[k];
    buffer.bytes = lifetimes[k].bytes;
    if (buffer.kind == Buffer::Scratch || buffer.bytes == 0) continue;
    lifetimes[k].bytes = 0;
    if (buffer.kind == Buffer::Constant) {
      constants.push_back(std::move(plan.constants[buffer.position]));
      buffer.position = std::ssize(constants) - 1;
    } else if (buffer.kind != Buffer::Carried) {
      int64_t& end =
          buffer.kind == Buffer::Saved ? plan.saved_bytes : plan.arena_bytes.at(buffer.kind);
      buffer.position = end;
      buffer.arena = buffer.kind;
      end += round_up(buffer.bytes, alignment);
    }
  }
  plan.constants = std::move(constants);
  place_scratch(plan, std::move(lifetimes), traits);
}

}  // namespace taper::vulkan
