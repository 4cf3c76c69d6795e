#pragma once

#include "graph/model.h"
#include "taper/compiler.h"

namespace taper {

/// Throws unless `options.quantize` is empty or a known format.
void check_quantisation(const CompileOptions& options);

/// Rounds the weights of the linear layers and embeddings of optimised methods, and measures what
/// that does to their outputs.
QuantisationReport quantise_weights(std::vector<Method>& methods, const CompileOptions& options,
                                    std::vector<std::string>& warnings);

}  // namespace taper
