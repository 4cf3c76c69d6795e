// What each of XNNPACK's nodes means.
#pragma once

#include <vector>

#include "formats/xnnpack.h"
#include "graph/builder.h"

namespace taper::xnn {

/// A tensor of a payload. A change to NHWC is only noted, and the nodes that follow work
/// on the value from before it. The change back then cancels it, and what lay between can fuse.
struct Imported {
  Value value;
  /// The payload's axes are the value's 0, 2, 3 and 1.
  bool is_channels_last = false;

  /// With the payload's axes.
  Value stored() const;
  /// With axes N, C, H and W, of a tensor that the payload sees as N, H, W and C.
  Value image() const;
  Imported transposed(const Dims& order) const;
};

/// Takes floats, and gives a result for each output. What it computes is float32.
std::vector<Imported> apply(const Node& node, std::vector<Imported> inputs);

}  // namespace taper::xnn
