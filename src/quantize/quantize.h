#pragma once

#include "graph/model.h"
#include "taper/compiler.h"

namespace taper {

bool wants_quantization(const CompileOptions& options);

/// Throws unless the options that concern quantizing are valid, and go together.
void check_quantization(const CompileOptions& options);

/// Rounds the weights of optimized methods, and measures what
/// that does to their outputs.
QuantizationReport quantize_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings);

}  // namespace taper
