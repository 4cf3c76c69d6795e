#pragma once

#include <cstdint>
#include <vector>

#include "graph/primitives.h"

namespace taper {

/// PyTorch's constant in Keys' cubic.
inline constexpr double kCubic = -0.75;

/// One term of the weighted sum that gives an output element.
struct Tap {
  int64_t source;
  double weight;
};

/// For each output position along spatial axis `axis`, the input positions that it is made from.
/// Every kind of `Resize` works on one axis after another.
std::vector<std::vector<Tap>> resize_taps(const prim::Resize& resize, size_t axis,
                                          int64_t input_size);

}  // namespace taper
