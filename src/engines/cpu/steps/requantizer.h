#pragma once

#include "engines/cpu/steps/gemm.h"

namespace taper::cpu {

/// The constants that take the int32 sums of a group that ends in a `Quantize` to uint8.
class Requantizer {
 public:
  /// A kernel keeps its channels in slots: `channels` has that of each, or -1. `weight_sums` has a
  /// row of slots for each region of tiles, with the sums of the dequantized weights used there.
  Requantizer(const Graph& graph, const Group& group, const Dims& channels,
              std::vector<float> weight_sums);

  /// From an element of the output, which is in this slot.
  Requantization at(const Frame& frame, const Destination& to, int64_t offset, int64_t slot) const;

 private:
  std::vector<float> gains_;
  std::vector<float> offsets_;
  Uint8Range range_;
  Requantization::Sum sum_ = {};
};

}  // namespace taper::cpu
