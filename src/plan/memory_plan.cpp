#include "plan/memory_plan.h"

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
    // Past so many gaps only the last is tried, so that planning takes linear time.
    constexpr int kMostTried = 256;
    auto fit = gaps_.begin();
    for (int tried = 1;
         fit != gaps_.end() && fit->second - fit->first < bytes && fit->second != size_; ++tried)
      fit = tried == kMostTried ? std::prev(gaps_.end()) : std::next(fit);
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
    if (!node.op.is<prim::Update, prim::Scatter>()) continue;
    NodeId base = node.operands[0];
    while (graph[base].op.is<prim::Reshape>()) base = graph[base].operands[0];
    const auto reads_base = [&](NodeId operand) { return owner[operand] == base; };
    in_place[id] = !graph[base].is_constant && last_read[base] == times[id] &&
                   std::ranges::count_if(node.operands, reads_base) == 1;
  }
  return in_place;
}

}  // namespace taper
