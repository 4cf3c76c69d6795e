#include "engines/cpu/weight_store.h"

#include "base/integers.h"
#include "base/memory.h"
#include "engines/common/recipe.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

/// Weights lie back to back in blocks of address space this large, and so share huge pages.
constexpr int64_t kBlockBytes = int64_t{256} << 20;

}  // namespace

float* WeightStore::packed(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                           const Packer& pack) {
  Recipe recipe = recipe_of(graph, id);
  recipe.text += format;
  if (const auto known = by_recipe_.find(recipe.text); known != by_recipe_.end())
    return known->second;

  float* memory = take(floats);
  pack(evaluate_constant(graph, id), memory);
  release_sources(graph, id);
  kept_.insert(kept_.end(), recipe.sources.begin(), recipe.sources.end());
  return by_recipe_[recipe.text] = memory;
}

float* WeightStore::take(int64_t floats) {
  const int64_t bytes = round_up(floats * int64_t{sizeof(float)}, kAlignment);
  if (bytes > free_bytes_) {
    const std::shared_ptr<std::byte> block = allocate_pages(std::max(bytes, kBlockBytes));
    kept_.push_back(block);
    free_ = block.get();
    free_bytes_ = std::max(bytes, kBlockBytes);
  }
  auto* memory = reinterpret_cast<float*>(free_);
  free_ += bytes;
  free_bytes_ -= bytes;
  return memory;
}

}  // namespace taper::cpu
