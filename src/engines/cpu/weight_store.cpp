#include "engines/cpu/weight_store.h"

#include "base/integers.h"
#include "base/memory.h"
#include "base/memory_limit.h"
#include "graph/evaluate.h"
#include "plan/constant_key.h"

namespace taper::cpu {
namespace {

#ifdef TAPER_SANITIZE
/// Each weight is then an allocation of its own, with guards around it.
constexpr int64_t kBlockBytes = 0;
#else
/// Weights lie back to back in blocks of address space this large, and so share huge pages.
constexpr int64_t kBlockBytes = int64_t{256} << 20;
#endif

}  // namespace

template <typename Packed>
Packed WeightStore::once(std::unordered_map<std::string, Packed>& by_key, const Graph& graph,
                         NodeId id, const std::string& format,
                         const std::function<Packed()>& pack) {
  ConstantKey recipe = constant_key(graph, id);
  recipe.text += format;
  if (const auto known = by_key.find(recipe.text); known != by_key.end()) return known->second;

  const Packed packed = pack();
  release_sources(graph, id);
  kept_.insert(kept_.end(), recipe.sources.begin(), recipe.sources.end());
  return by_key[recipe.text] = packed;
}

float* WeightStore::packed(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                           const Packer& pack) {
  return derived(graph, id, format, floats,
                 [&](float* memory) { pack(evaluate_constant(graph, id), memory); });
}

float* WeightStore::derived(const Graph& graph, NodeId id, const std::string& format,
                            int64_t floats, const std::function<void(float*)>& fill) {
  return once<float*>(floats_, graph, id, format, [&] {
    auto* memory = reinterpret_cast<float*>(take(floats * int64_t{sizeof(float)}));
    fill(memory);
    return memory;
  });
}

QuantizedPanels WeightStore::narrow(const Graph& graph, NodeId id, const std::string& format,
                                    const std::function<QuantizedPanels()>& pack) {
  return once(narrow_, graph, id, format, pack);
}

std::byte* WeightStore::take(int64_t bytes) {
  bytes = round_up(bytes, kAlignment);
  kept_.push_back(hold_claim(bytes));
  if (bytes > free_bytes_) {
    const std::shared_ptr<std::byte> block = reserve_pages(std::max(bytes, kBlockBytes));
    kept_.push_back(block);
    free_ = block.get();
    free_bytes_ = std::max(bytes, kBlockBytes);
  }
  std::byte* memory = free_;
  free_ += bytes;
  free_bytes_ -= bytes;
  return memory;
}

}  // namespace taper::cpu
