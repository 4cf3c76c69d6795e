// What `compile` needs for calibrating, in the command and in Python.
#pragma once

#include <filesystem>

#include "taper/compiler.h"

namespace taper::cli {

/// The file, or the .npz files in a folder, with "2.npz" before "10.npz".
std::vector<std::string> sample_files(const std::filesystem::path& file_or_folder);

/// The call in a .npz, for the method that takes samples.
Sample read_sample(const std::string& file, const Program& model);

/// As `compile`, with a progress bar on standard error if that is a terminal.
CompileReport compile_with_progress(const Program& model, const std::filesystem::path& output,
                                    CompileOptions options);

}  // namespace taper::cli
