// Calibrating a language model on text.
#pragma once

#include <string>
#include <vector>

#include "taper/compiler.h"
#include "taper/text.h"

namespace taper::cli {

/// Windows from all over the files, each of which starts at position 0 as a prompt does. The
/// context's length comes from the constants of `options`, or else of the model.
std::vector<Sample> text_samples(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                 const Program& model, const CompileOptions& options);

}  // namespace taper::cli
