// What rounding should know of a layer's inputs, from samples or from the graph.
#pragma once

#include "quantize/moments.h"
#include "quantize/round_weights.h"

namespace taper {

/// For inputs that are divided by `smoothing`, unless that is empty. If the layer `has_bias`, that
/// takes care of their mean. Nothing if the moments are all zeros, or not finite.
std::optional<InputModel> model_inputs(const Moments& moments, const std::vector<float>& smoothing,
                                       bool has_bias, ThreadPool& pool);

/// Without samples.
InputModel guess_inputs(const Weight& weight, ThreadPool& pool);

}  // namespace taper
