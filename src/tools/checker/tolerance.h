// How far a right program may be off, going by what its file says of itself.
#pragma once

#include <optional>

#include "graph/model.h"
#include "taper/runtime.h"
#include "tools/checker/difference.h"

namespace taper::checker {

/// What quantizing costs against the float source.
struct QuantizationLoss {
  Tolerance outputs;
  double layer;  ///< For one layer that is given the source's operands.
};

struct Tolerances {
  /// Between an engine and the reference engine, or a source with the same weights.
  Tolerance rounding;
  /// The same for one node.
  double kernel;
  /// If the program is quantized, and its source is not known to be so too.
  std::optional<QuantizationLoss> loss = {};
};

/// `source` is null if it is not at hand.
Tolerances default_tolerances(const Method& program, const Method* source, Precision precision);

}  // namespace taper::checker
