#include "engines/cpu/weight_store.h"

#include <algorithm>
#include <utility>

#include "base/integers.h"
#include "base/memory.h"
#include "base/memory_limit.h"
#include "engines/cpu/page_faults.h"
#include "graph/evaluate.h"
#include "plan/constant_key.h"

namespace taper::cpu {
namespace {

#ifdef TAPER_SANITIZE
/// Each weight is then an allocation of its own, with guards around it.
constexpr Interval kBlockBytes = {0, 0};
#else
/// Weights lie back to back in blocks of address space, and so share huge pages. Each block is
/// twice the last, within these sizes.
constexpr Interval kBlockBytes = {int64_t{64} << 10, int64_t{256} << 20};
#endif

}  // namespace

WeightStore::Owner WeightStore::find_or_make(const Graph& graph, NodeId id,
                                             const std::string& format, bool is_permanent,
                                             const std::function<Owner()>& make) {
  ConstantKey key = constant_key(graph, id);
  key.text += format;
  const std::scoped_lock lock(mutex_);
  if (const auto known = entries_.find(key.text); known != entries_.end()) {
    if (Owner value = known->second.lock()) return value;
  }

  // A key names its sources by address, so those must not be freed and reused.
  const Owner made = make();
  key.sources.push_back(made);
  Owner value(std::make_shared<std::vector<Owner>>(std::move(key.sources)), made.get());
  if (is_permanent) release_sources(graph, id);

  const std::unique_lock unforked = delay_forks();
  if (entries_.size() >= entries_at_next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    entries_at_next_sweep_ = 2 * entries_.size();
  }
  entries_[key.text] = value;
  if (is_permanent) kept_.push_back(value);
  return value;
}

Tensor WeightStore::shared(const Graph& graph, NodeId id, const std::string& format,
                           const std::function<Tensor()>& compute) {
  const Owner tensor =
      find_or_make(graph, id, format, false, [&] { return std::make_shared<Tensor>(compute()); });
  return {*static_cast<const Tensor*>(tensor.get()), tensor};
}

std::byte* WeightStore::allocate(int64_t bytes, ThreadPool& pool) {
  bytes = round_up(bytes, kAlignment);
  const Owner claim = hold_claim(bytes);
  const int64_t block_bytes =
      std::max(bytes, std::clamp(next_block_bytes_, kBlockBytes.begin, kBlockBytes.end));
  const std::shared_ptr<std::byte> block =
      bytes > block_bytes_ - used_bytes_ ? reserve_pages(block_bytes) : nullptr;

  std::unique_lock unforked = delay_forks();
  kept_.push_back(claim);
  if (block != nullptr) {
    kept_.push_back(block);
    block_ = block.get();
    block_bytes_ = block_bytes;
    used_bytes_ = faulted_bytes_ = 0;
    next_block_bytes_ = 2 * block_bytes;
  }
  std::byte* const memory = block_ + std::exchange(used_bytes_, used_bytes_ + bytes);
  if (used_bytes_ <= faulted_bytes_) return memory;
  // Each thread gets a page, as far ahead as wastes little if no more weights come.
  const int64_t ahead = std::min((pool.size() - 1) * os::kHugePage, used_bytes_ / 8);
  const int64_t end = std::min(round_up(used_bytes_ + ahead, os::kHugePage), block_bytes_);
  const Interval fresh{std::exchange(faulted_bytes_, end), end};
  unforked.unlock();
  fault_in(block_, fresh, pool);
  return memory;
}

}  // namespace taper::cpu
