// What `compile` needs for calibrating, in the command and in Python.
#pragma once

#include <filesystem>

#include "compiler/output_files.h"
#include "taper/compiler.h"

namespace taper::cli {

/// Adds to `options.calibration` the calls in each .npz or folder of them, and those that text
/// files make if the model or the options have a tokenizer. None may be among the `outputs`.
void add_samples(const std::vector<std::string>& paths, const Program& model,
                 const std::vector<OutputFile>& outputs, CompileOptions& options);

/// As `compile`, with a progress bar on standard error if that is a terminal.
CompileReport compile_with_progress(const Program& model, const std::filesystem::path& output,
                                    CompileOptions options);

}  // namespace taper::cli
