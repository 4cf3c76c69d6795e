// Reading images at positions that depend on data.
#pragma once

#include <vector>

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

/// A whole position along one axis, held as a float, and how much it counts.
struct Neighbor {
  Value position;
  Value weight;
};
using Neighbors = std::vector<Neighbor>;

Neighbors nearest_neighbor(Value position);
Neighbors linear_neighbors(Value position);
Neighbors cubic_neighbors(Value position);
/// Keys' cubic, whose slope at distance 1 is `a`.
Value cubic_weight(Value distance, double a);

/// Images [N, C, ...] that are zero outside their borders.
class Sampler {
 public:
  explicit Sampler(Value images);

  /// The weighted sum over every choice of one neighbor on each spatial axis. `image` is an int64
  /// that says which of the N to read. All broadcast, and the channels become a further last axis.
  Value read(Value image, const std::vector<Neighbors>& axes) const { return read(image, axes, 0); }

 private:
  Value read(Value row, const std::vector<Neighbors>& axes, size_t axis) const;

  Shape sizes_;
  /// A row of channels for each pixel, with a border of zeros around each image.
  Value rows_;
};

}  // namespace taper::aten::layer
