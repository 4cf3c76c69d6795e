#include "base/loop_nest.h"

#include <cstdlib>

namespace taper {

LoopNest::LoopNest(std::span<const Layout> layouts) {
  loops_.reserve(std::max<int64_t>(layouts[0].rank(), 2));
  for (const Layout& layout : layouts) offsets_.push_back(layout.offset);
  for (const int64_t axis : layouts[0].order()) {
    Loop inner{.count = layouts[0].shape[axis], .strides = {}};
    if (inner.count == 1) continue;
    for (const Layout& layout : layouts) inner.strides.push_back(layout.strides[axis]);
    const auto continues = [&](int64_t outer, int64_t stride) {
      return outer == stride * inner.count;
    };
    if (!loops_.empty() && std::ranges::equal(loops_.back().strides, inner.strides, continues)) {
      inner.count *= loops_.back().count;
      loops_.pop_back();
    }
    loops_.push_back(std::move(inner));
  }
  while (loops_.size() < 2) loops_.insert(loops_.begin(), {1, SmallDims(layouts.size())});
  count_planes();
}

void LoopNest::choose_rows_for(int64_t layout) {
  const auto least =
      std::ranges::min_element(loops_.begin(), loops_.end() - 1, {}, [&](const Loop& loop) {
        return loop.strides[layout] == 0 ? INT64_MAX : std::abs(loop.strides[layout]);
      });
  std::rotate(least, least + 1, loops_.end() - 1);
  count_planes();
}

void LoopNest::count_planes() {
  planes_ = rows().count == 0 || columns().count == 0 ? 0 : 1;
  for (size_t k = 0; k + 2 < loops_.size(); ++k) planes_ *= loops_[k].count;
}

}  // namespace taper
