// The folder of `taper run -o`, which holds the outputs of one model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/calls.h"
#include "compiler/output_files.h"

namespace taper::cli {

/// The files that `write_outputs` will write. Throws if two calls would share one.
std::vector<OutputFile> output_files(const std::filesystem::path& folder,
                                     const std::vector<Call>& calls, const MethodInfo& method);

/// Creates the folder if need be. No file appears until all are written. Earlier outputs that
/// could pass for this model's then go, except any among `inputs`.
void write_outputs(const std::filesystem::path& folder, const Program& program,
                   const std::vector<Call>& calls, const std::vector<std::string>& inputs);

}  // namespace taper::cli
