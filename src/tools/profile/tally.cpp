#include "tools/profile/tally.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace taper::profile {

uint64_t nanoseconds_in(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

Clock::duration duration_of(const TimedCall& call) {
  Clock::duration in_kernels{};
  for (const Event& event : call.events) in_kernels += event.duration;
  return std::max(call.duration, in_kernels);
}

listing::Site site_of(const Origins& origins) {
  if (origins.empty()) return {-1};
  const auto placed =
      std::ranges::find_if(origins, [](const auto& origin) { return origin->instruction >= 0; });
  const Origin& origin = placed == origins.end() ? *origins[0] : **placed;
  // A layer that OpenVINO made has its name in place of a line.
  if (origin.debug_handle < 0 && origin.file.empty() && !origin.code.empty())
    return {origin.instruction, origin.code};
  return listing::Site::of(origin.instruction, origin.debug_handle);
}

std::string Tally::kernel_names() const {
  std::string names;
  for (const KernelInfo* kernel : kernels) names += (names.empty() ? "" : " + ") + kernel->name;
  return names;
}

std::string Tally::type() const { return origins.empty() ? kernel_names() : origins[0]->op; }

size_t TallyBook::position_of(const KernelInfo& kernel) {
  listing::Site site = site_of(kernel.work->origins);
  if (site == listing::Site{-1}) site.call = kernel.name;
  const auto [position, is_new] = positions_.try_emplace(site, tallies_.size());
  if (is_new) tallies_.push_back({std::move(site)});
  return position->second;
}

void TallyBook::add(const TimedCall& call) {
  std::unordered_map<const KernelInfo*, size_t> positions;
  // The kernels of a group share its work, which counts each time that the first of them runs.
  std::unordered_map<const Work*, const KernelInfo*> firsts;
  std::map<std::pair<size_t, std::string_view>, int64_t> namesakes;
  for (const Event& event : call.events) {
    const KernelInfo& kernel = *event.kernel;
    const Work& work = *kernel.work;
    const auto [position, is_new] = positions.try_emplace(&kernel);
    if (is_new) position->second = position_of(kernel);
    Tally& tally = tallies_[position->second];
    tally.time += event.duration;
    if (firsts.try_emplace(&work, &kernel).first->second == &kernel) {
      tally.flops += work.flops * static_cast<double>(event.runs);
      tally.bytes += work.bytes * event.runs;
    }
    if (!is_new) continue;

    merge_origins(tally.origins, work.origins);
    if (tally.heaviest == nullptr ||
        std::pair(work.flops, work.bytes) > std::pair(tally.heaviest->flops, tally.heaviest->bytes))
      tally.heaviest = &work;
    // A plan that is made again has new kernels with the old names.
    if (++namesakes[{position->second, kernel.name}] >
        std::ranges::count(tally.kernels, kernel.name, &KernelInfo::name))
      tally.kernels.push_back(&kernel);
  }
}

}  // namespace taper::profile
