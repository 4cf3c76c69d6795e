#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engines/cpu/kernels/quantized.h"
#include "graph/graph.h"

namespace taper::cpu {

/// Quantized matrices of one shape, one after another.
struct QuantizedPanels {
  WeightFormat format;
  const std::byte* data;
  /// For a product with bytes: [matrix, tap, column], the sum of the dequantized weights.
  const float* tap_sums;
};

/// An engine's packed weights. Each is made once, however many shapes the model is prepared for.
class WeightStore {
 public:
  using Packer = std::function<void(const Tensor& weight, float* packed)>;

  /// A constant node in the form that `format` names and `pack` produces, which has `floats`
  /// elements. Mapped originals are given back to the system afterwards.
  float* packed(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                const Packer& pack);

  /// The same for a form that `fill` makes from one that is already packed, so that the constant is
  /// not computed again.
  float* derived(const Graph& graph, NodeId id, const std::string& format, int64_t floats,
                 const std::function<void(float*)>& fill);

  /// The same for a quantized one, whose size shows only once it is read. `pack` uses `take`.
  QuantizedPanels narrow(const Graph& graph, NodeId id, const std::string& format,
                         const std::function<QuantizedPanels()>& pack);

  /// Zeros that last as long as the store.
  std::byte* take(int64_t bytes);

 private:
  template <typename Packed>
  Packed once(std::unordered_map<std::string, Packed>& by_key, const Graph& graph, NodeId id,
              const std::string& format, const std::function<Packed()>& pack);

  std::unordered_map<std::string, float*> floats_;
  std::unordered_map<std::string, QuantizedPanels> narrow_;
  /// A recipe names its sources by address, so those must not be freed and reused.
  std::vector<std::shared_ptr<const void>> kept_;
  std::byte* free_ = nullptr;
  int64_t free_bytes_ = 0;
};

}  // namespace taper::cpu
