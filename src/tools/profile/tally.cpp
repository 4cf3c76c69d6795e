#include "tools/profile/tally.h"

#include <algorithm>

namespace taper::profile {

std::string Tally::kernel_names() const {
  std::string names;
  for (const KernelInfo* kernel : kernels) names += (names.empty() ? "" : " + ") + kernel->name;
  return names;
}

void TallyBook::add(const Event& event) {
  const KernelInfo* kernel = event.kernel.get();
  const auto [position, is_new] = positions_.emplace(kernel->work.get(), tallies_.size());
  Tally& tally = is_new ? tallies_.emplace_back() : tallies_[position->second];
  if (std::ranges::count(tally.kernels, kernel) == 0) tally.kernels.push_back(kernel);
  if (kernel == tally.kernels[0]) tally.runs += event.runs;
  tally.time += event.duration;
}

}  // namespace taper::profile
