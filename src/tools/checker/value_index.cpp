#include "tools/checker/value_index.h"

#include <algorithm>

#include "tools/checker/difference.h"

namespace taper::checker {

ValueIndex::ValueIndex(const Trace& trace) : trace_(trace) {
  std::map<std::pair<size_t, uint64_t>, StepId> seen;
  for (StepId step = 0; step < std::ssize(trace.steps); ++step) {
    const Tensor& value = trace.steps[step].value;
    const size_t call = trace.block_run_of(step).call;
    const auto [first, is_new] = seen.try_emplace({call, content_hash(value)}, step);
    firsts_.push_back(first->second);
    if (is_new)
      steps_.emplace(Key{call, value.dtype(), value.element_count(), scale_of(value)}, step);
  }
}

std::vector<StepId> ValueIndex::find(size_t call, const Tensor& value, double tolerance) const {
  const double scale = scale_of(value);
  const auto key = [&](double factor) {
    return Key{call, value.dtype(), value.element_count(), scale * factor};
  };
  std::vector<std::pair<double, StepId>> near;
  for (auto entry = steps_.lower_bound(key(1 - (2 * tolerance))),
            end = steps_.upper_bound(key(1 + (2 * tolerance)));
       entry != end; ++entry) {
    const auto& [found, step] = *entry;
    const double error =
        error_up_to(value, trace_.steps[step].value, std::get<double>(found), tolerance);
    if (error <= tolerance) near.emplace_back(error, step);
  }
  std::ranges::sort(near);
  std::vector<StepId> steps(near.size());
  std::ranges::transform(near, steps.begin(), &std::pair<double, StepId>::second);
  return steps;
}

}  // namespace taper::checker
