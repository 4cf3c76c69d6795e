#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

namespace taper::cpu {

/// A program's packed weights. Each is made once, for all its methods, shapes and sessions.
/// Any thread may use the store. Entries are named by a constant node and a format.
class WeightStore {
 public:
  /// `expected_bytes` only guides how much address space it reserves at a time.
  explicit WeightStore(int64_t expected_bytes = 0) : next_block_bytes_(expected_bytes) {}

  /// What `pack` returned the first time. It fills memory from `allocate`, after which the pages of
  /// the mapped original are given back to the system.
  template <typename Pack>
  auto packed(const Graph& graph, NodeId id, const std::string& format, const Pack& pack) {
    using Packed = decltype(pack());
    return *std::static_pointer_cast<const Packed>(find_or_make(
        graph, id, format, true, [&] { return std::make_shared<const Packed>(pack()); }));
  }

  /// For a `pack`: zeros that last as long as the store.
  std::byte* allocate(int64_t bytes, ThreadPool& pool);

  /// What `compute` returned, shared for as long as anyone holds it. That suits a constant which
  /// may belong to one shape alone.
  Tensor shared(const Graph& graph, NodeId id, const std::string& format,
                const std::function<Tensor()>& compute);

 private:
  using Owner = std::shared_ptr<const void>;

  Owner find_or_make(const Graph& graph, NodeId id, const std::string& format, bool is_permanent,
                     const std::function<Owner()>& make);

  /// Held while packing, so that sessions which start together do not pack a weight twice. The
  /// members change only under `delay_forks`, and so are whole in a forked child.
  ForkSafeMutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> entries_;
  size_t entries_at_next_sweep_ = 0;
  std::vector<Owner> kept_;
  std::byte* block_ = nullptr;
  int64_t block_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t faulted_bytes_ = 0;
  int64_t next_block_bytes_;
};

}  // namespace taper::cpu
