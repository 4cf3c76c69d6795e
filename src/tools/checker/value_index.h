#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tools/checker/trace.h"

namespace taper::checker {

/// Finds tensors by their values. Shapes may differ, but not the order of elements.
class ValueIndex {
 public:
  ValueIndex() = default;
  /// Its positions are the trace's steps.
  explicit ValueIndex(const Trace& trace);

  /// Gives a contiguous value the next position.
  void add(size_t call, Tensor value);
  const Tensor& operator[](StepId step) const { return values_[step]; }

  /// The earliest step of the same call with exactly this one's value, which stands for them all.
  StepId first_with_value_of(StepId step) const { return firsts_[step]; }
  /// Such first steps of a call that are within the tolerance of a contiguous value, nearest first.
  std::vector<StepId> find(size_t call, const Tensor& value, double tolerance) const;
  /// The nearest of them, or `kNoStep`.
  StepId nearest(size_t call, const Tensor& value, Tolerance tolerance) const;

 private:
  /// The call, dtype and number of elements, and the scale, which near values nearly share.
  using Key = std::tuple<size_t, DType, int64_t, double>;
  using Steps = std::multimap<Key, StepId>;

  /// Those like the value, with a scale from `low` to `high`.
  std::ranges::subrange<Steps::const_iterator> like(size_t call, const Tensor& value, double low,
                                                    double high) const;

  std::vector<Tensor> values_;
  std::map<std::pair<size_t, uint64_t>, StepId> by_content_;
  std::vector<StepId> firsts_;
  Steps steps_;
};

/// A contiguous value in the shape of another with as many elements.
Tensor shaped_like(const Tensor& value, const Tensor& model);

}  // namespace taper::checker
