#include "tools/profile/typical.h"

#include <algorithm>

namespace taper::profile {

std::vector<size_t> typical_calls(std::span<const CallTime> calls) {
  struct Pass {
    std::vector<size_t> calls;
    double nanoseconds = 0;
  };
  std::vector<Pass> passes;
  for (size_t k = 0; k < calls.size(); ++k) {
    if (passes.empty() || !calls[k].continues_pass) passes.emplace_back();
    passes.back().calls.push_back(k);
    passes.back().nanoseconds += static_cast<double>(calls[k].nanoseconds);
  }
  // The passes of several runs may differ in length.
  std::ranges::stable_sort(passes, {}, [](const Pass& pass) {
    return pass.nanoseconds / static_cast<double>(pass.calls.size());
  });
  const size_t dropped = (passes.size() + 1) / 4;
  std::vector<size_t> typical;
  for (const Pass& pass : std::span(passes).subspan(dropped, passes.size() - (2 * dropped)))
    typical.insert(typical.end(), pass.calls.begin(), pass.calls.end());
  std::ranges::sort(typical);
  return typical;
}

}  // namespace taper::profile
