// What a device bases its decisions on.
#pragma once

#include "runtime/devices.h"
#include "tools/checker/value_index.h"

namespace taper::checker {

/// A way to run a method that probably rounds as the device does.
struct Witness {
  Program program;
  SessionOptions options;
  EngineFactory open_engines;
  /// An engine may fuse a quantize with the layer before it, and round otherwise if it cannot.
  bool watches_quantizing;
};

struct Testimony {
  ValueIndex operands;  ///< The floats that its decisions read.
  std::vector<Outputs> outputs;
};

/// Makes the calls from reset state.
Testimony watch_decisions(const Witness& witness, std::span<const Call> calls);

/// A float as `watch_decisions` holds it, since engines may compute 16-bit values in float32.
Tensor as_watched(const Tensor& value);

}  // namespace taper::checker
