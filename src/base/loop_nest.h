#pragma once

#include <cstdint>
#include <vector>

#include "base/layout.h"

namespace taper {

/// The fewest loops that visit every element of several equally shaped layouts together, nested to
/// suit the first. The two innermost form a plane of rows and columns.
class LoopNest {
 public:
  struct Loop {
    int64_t count = 1;
    SmallDims strides;  ///< One for each layout.
  };

  explicit LoopNest(std::span<const Layout> layouts);

  /// Makes the loop in which `layout` moves least, apart from the columns, the loop over rows.
  void choose_rows_for(int64_t layout);

  /// Outermost first. There are at least two, so the first may have a count of 1.
  const std::vector<Loop>& loops() const { return loops_; }
  int64_t planes() const { return planes_; }
  const Loop& rows() const { return loops_[loops_.size() - 2]; }
  const Loop& columns() const { return loops_.back(); }

  /// The position of one element in one of the layouts.
  int64_t offset(int64_t layout, int64_t plane, int64_t row = 0, int64_t column = 0) const {
    int64_t sum =
        offsets_[layout] + (row * rows().strides[layout]) + (column * columns().strides[layout]);
    for (int64_t k = std::ssize(loops_) - 3; plane != 0; --k) {
      sum += plane % loops_[k].count * loops_[k].strides[layout];
      plane /= loops_[k].count;
    }
    return sum;
  }

 private:
  void count_planes();

  std::vector<Loop> loops_;
  SmallDims offsets_;
  int64_t planes_ = 0;
};

}  // namespace taper
