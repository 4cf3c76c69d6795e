#pragma once

#include "quantize/samples.h"

namespace taper {

/// The graph with int8 activations around each convolution that has a quantized filter, and through
/// the sums, max pools and concatenations between those. The samples give their ranges.
Graph with_static_activations(const Method& method, const Samples& samples);

}  // namespace taper
