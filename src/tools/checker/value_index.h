#pragma once

#include <map>
#include <vector>

#include "tools/checker/trace.h"

namespace taper::checker {

/// Finds the steps of a trace by their values. Shapes may differ, but not the order of elements.
class ValueIndex {
 public:
  explicit ValueIndex(const Trace& trace);

  /// The earliest step of the same call with exactly this one's value, which stands for them all.
  StepId first_with_value_of(StepId step) const { return firsts_[step]; }
  /// Such first steps of a call that are within the tolerance of a contiguous value, nearest first.
  std::vector<StepId> find(size_t call, const Tensor& value, double tolerance) const;

 private:
  /// The call, dtype and number of elements, and the scale, which near values nearly share.
  using Key = std::tuple<size_t, DType, int64_t, double>;

  const Trace& trace_;
  std::vector<StepId> firsts_;
  std::multimap<Key, StepId> steps_;
};

}  // namespace taper::checker
