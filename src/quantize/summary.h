// What the user is told of a recipe.
#pragma once

#include "quantize/mix.h"
#include "quantize/trials.h"

namespace taper {

/// The fields that follow from the weights. `sensitivities` may be empty.
QuantizationReport summarize(const std::vector<Weight>& weights, const Recipe& recipe,
                             const Sensitivities& sensitivities);

/// Throws if the error is too large to be of use. Only warns unless that `is_conclusive`.
void require_usable(const Deviation& deviation, bool has_samples, bool is_conclusive,
                    std::vector<std::string>& warnings);

}  // namespace taper
