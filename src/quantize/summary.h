// What the user is told of a recipe.
#pragma once

#include "quantize/mix.h"
#include "taper/compiler.h"

namespace taper {

/// The fields that follow from the weights. `sensitivities` may be empty.
QuantizationReport summarize(const std::vector<Weight>& weights, const Recipe& recipe,
                             const Sensitivities& sensitivities);

/// Throws if the error is too large for the result to be of any use.
void require_usable(const QuantizationReport& report);

}  // namespace taper
