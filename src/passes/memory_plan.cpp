#include "passes/memory_plan.h"

#include <algorithm>
#include <map>

#include "base/integers.h"
#include "base/layout.h"

namespace taper {
namespace {

/// A first-fit allocator over an arena that grows on demand.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    const auto fit = std::ranges::find_if(gaps_, [&](const auto& gap) {
      return gap.second - gap.first >= bytes || gap.second == size_;
    });
    Interval gap{size_, size_};
    if (fit != gaps_.end()) {
      gap = {fit->first, fit->second};
      gaps_.erase(fit);
    }
    const int64_t end = checked_add(gap.begin, bytes);
    if (end < gap.end) gaps_[end] = gap.end;
    size_ = std::max(size_, end);
    return gap.begin;
  }

  void give_back(Interval gap) {
    if (const auto next = gaps_.find(gap.end); next != gaps_.end()) {
      gap.end = next->second;
      gaps_.erase(next);
    }
    const auto after = gaps_.lower_bound(gap.begin);
    if (after != gaps_.begin() && std::prev(after)->second == gap.begin)
      gap.begin = std::prev(after)->first;
    gaps_[gap.begin] = gap.end;
  }

 private:
  std::map<int64_t, int64_t> gaps_;  ///< From begin to end.
  int64_t size_ = 0;
};

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> buffers, int64_t alignment) {
  Dims births = identity_order(std::ssize(buffers));
  std::ranges::stable_sort(
      births, {}, [&](int64_t k) { return std::pair(buffers[k].first, -buffers[k].last); });

  MemoryPlan plan{Dims(buffers.size())};
  Arena arena;
  std::multimap<int64_t, Interval> alive;  // By last step.
  for (const int64_t k : births) {
    for (; !alive.empty() && alive.begin()->first < buffers[k].first; alive.erase(alive.begin()))
      arena.give_back(alive.begin()->second);
    const int64_t bytes = round_up(buffers[k].bytes, alignment);
    if (bytes == 0) continue;
    plan.offsets[k] = arena.take(bytes);
    alive.emplace(buffers[k].last, Interval{plan.offsets[k], plan.offsets[k] + bytes});
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace taper
