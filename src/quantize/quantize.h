#pragma once

#include "graph/model.h"
#include "taper/compiler.h"

namespace taper {

/// Throws unless `options.quantize` is empty or a known format.
void check_quantization(const CompileOptions& options);

/// Rounds the weights of optimized methods, and measures what
/// that does to their outputs.
QuantizationReport quantize_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings);

}  // namespace taper
