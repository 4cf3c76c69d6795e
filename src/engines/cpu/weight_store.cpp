#include "engines/cpu/weight_store.h"

#include <fmt/format.h>

#include "base/integers.h"
#include "base/memory.h"
#include "graph/evaluate.h"
#include "passes/optimise.h"

namespace taper::cpu {
namespace {

/// Weights lie back to back in blocks of address space this large, and so share huge pages.
constexpr int64_t kBlockBytes = int64_t{256} << 20;

}  // namespace

float* WeightStore::packed(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                           const Packer& pack) {
  std::string recipe = format;
  std::vector<std::shared_ptr<const void>> sources;
  const std::vector<NodeId> steps = ancestors(graph, {&id, 1});
  for (const NodeId step : steps) {
    const Node& node = graph[step];
    recipe +=
        fmt::format(";{} {} {}", node.op.name(), node.op.attribute_text(), to_string(node.type));
    for (const NodeId operand : node.operands)
      recipe += fmt::format(" %{}", std::ranges::lower_bound(steps, operand) - steps.begin());
    const auto* constant = node.op.as<prim::Constant>();
    if (constant != nullptr && constant->tensor.element_count() <= kFoldLimit) {
      // Each new shape folds such a constant anew, at another address.
      recipe += bytes_of(contiguous(constant->tensor));
    } else if (constant != nullptr) {
      recipe +=
          fmt::format("@{}{}", constant->tensor.data(), to_string(constant->tensor.strides()));
      sources.push_back(constant->tensor.owner());
    }
  }
  if (const auto known = by_recipe_.find(recipe); known != by_recipe_.end()) return known->second;

  float* memory = take(floats);
  pack(evaluate_constant(graph, id), memory);
  release_sources(graph, id);
  kept_.insert(kept_.end(), sources.begin(), sources.end());
  return by_recipe_[recipe] = memory;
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
