#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace taper::cpu {

/// An engine's packed weights. Each is made once, however many shapes the model is prepared for.
class WeightStore {
 public:
  using Packer = std::function<void(const Tensor& weight, float* packed)>;

  /// A constant node in the form that `format` names and `pack` produces, which has `floats`
  /// elements. Mapped originals are given back to the system afterwards.
  float* packed(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                const Packer& pack);

 private:
  float* take(int64_t floats);

  std::unordered_map<std::string, float*> by_recipe_;
  /// A recipe names its sources by address, so those must not be freed and reused.
  std::vector<std::shared_ptr<const void>> kept_;
  std::byte* free_ = nullptr;
  int64_t free_bytes_ = 0;
};

}  // namespace taper::cpu
