#include "plan/memory_plan.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/integers.h"

namespace taper {
namespace {

/// A first-fit allocator over an arena that grows on demand.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    auto fit = std::ranges::find_if(
        gaps_, [&](const Interval& gap) { return gap.size() >= bytes || gap.end == size_; });
    if (fit == gaps_.end()) fit = gaps_.insert(fit, {size_, size_});
    const int64_t begin = fit->begin;
    fit->begin = checked_add(begin, bytes);
    size_ = std::max(size_, fit->begin);
    if (fit->begin >= fit->end) gaps_.erase(fit);
    return begin;
  }

  void give_back(Interval gap) {
    auto next = std::ranges::lower_bound(gaps_, gap.begin, {}, &Interval::begin);
    if (next != gaps_.end() && next->begin == gap.end) {
      gap.end = next->end;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && std::prev(next)->end == gap.begin) {
      std::prev(next)->end = gap.end;
    } else {
      gaps_.insert(next, gap);
    }
    // The smallest of too many gaps is lost, so that planning takes linear time.
    constexpr size_t kMostGaps = 256;
    if (gaps_.size() > kMostGaps) gaps_.erase(std::ranges::min_element(gaps_, {}, &Interval::size));
  }

 private:
  std::vector<Interval> gaps_;  ///< Ascending.
  int64_t size_ = 0;
};

/// An allocator that gives a place only to buffers of one size.
class SizedSlots {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    Dims& slots = free_[bytes];
    if (slots.empty()) return std::exchange(size_, checked_add(size_, bytes));
    const int64_t begin = slots.back();
    slots.pop_back();
    return begin;
  }

  void give_back(Interval slot) { free_[slot.size()].push_back(slot.begin); }

 private:
  std::map<int64_t, Dims> free_;
  int64_t size_ = 0;
};

template <typename Allocator>
MemoryPlan plan_with(std::span<const Lifetime> buffers, int64_t alignment) {
  Dims births;
  births.reserve(buffers.size());
  for (int64_t k = 0; k < std::ssize(buffers); ++k) {
    if (buffers[k].bytes > 0) births.push_back(k);
  }
  Dims deaths = births;
  std::ranges::sort(births, {},
                    [&](int64_t k) { return std::tuple(buffers[k].first, -buffers[k].last, k); });
  std::ranges::sort(deaths, {}, [&](int64_t k) { return std::pair(buffers[k].last, k); });

  MemoryPlan plan{Dims(buffers.size())};
  const auto bytes_of = [&](int64_t k) { return round_up(buffers[k].bytes, alignment); };
  Allocator arena;
  auto dead = deaths.begin();
  for (const int64_t k : births) {
    for (; buffers[*dead].last < buffers[k].first; ++dead)
      arena.give_back({plan.offsets[*dead], plan.offsets[*dead] + bytes_of(*dead)});
    plan.offsets[k] = arena.take(bytes_of(k));
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> buffers, int64_t alignment) {
  return plan_with<Arena>(buffers, alignment);
}

MemoryPlan plan_memory_by_size(std::span<const Lifetime> buffers, int64_t alignment) {
  return plan_with<SizedSlots>(buffers, alignment);
}

std::vector<bool> find_updates_in_place(const Graph& graph, std::span<const int64_t> times,
                                        int64_t carried) {
  std::vector<NodeId> owner(graph.size());
  Dims last_read(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    owner[id] = node.op.is_view() ? owner[node.operands[0]] : id;
    if (node.op.is_view()) continue;
    for (const NodeId operand : node.operands)
      last_read[owner[operand]] = std::max(last_read[owner[operand]], times[id]);
  }
  for (const NodeId id : graph.outputs) last_read[owner[id]] = INT64_MAX;
  for (const NodeId id : std::span(graph.inputs).first(graph.inputs.size() - carried))
    last_read[id] = INT64_MAX;

  std::vector<bool> in_place(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!node.op.is<prim::Update, prim::Scatter, prim::ScatterReduce>()) continue;
    NodeId base = node.operands[0];
    while (graph[base].op.is<prim::Reshape>()) base = graph[base].operands[0];
    const auto reads_base = [&](NodeId operand) { return owner[operand] == base; };
    in_place[id] = !graph[base].is_constant && last_read[base] == times[id] &&
                   std::ranges::count_if(node.operands, reads_base) == 1;
  }
  return in_place;
}

}  // namespace taper
