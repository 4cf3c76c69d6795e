#pragma once

#include "engines/cpu/steps/product.h"

namespace taper::cpu {

/// The constants that take the integer sums of a group with a rounding to its bytes.
class Requantiser {
 public:
  /// A kernel keeps its channels in slots: `channels` has that of each, or -1. `weight_sums` has a
  /// row of slots for each region of tiles, with the sums of the dequantised weights used there.
  Requantiser(const Graph& graph, const Group& group, const Dims& channels,
              std::vector<float> weight_sums);

  /// From an element of the output, which is in this slot.
  Requantisation at(const Frame& frame, const Destination& to, int64_t offset, int64_t slot) const;

 private:
  std::vector<float> gains_;
  std::vector<float> offsets_;
  ByteRange range_;
  Requantisation::Sum sum_ = {};
};

}  // namespace taper::cpu
