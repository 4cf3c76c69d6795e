// Where the inputs of calls come from, and where their outputs go.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "taper/runtime.h"

namespace taper::cli {

struct Call {
  /// The .npz that holds the inputs or names the outputs, or empty.
  std::filesystem::path archive = {};
  std::vector<Tensor> inputs = {};
  std::vector<Tensor> outputs = {};
  /// What the outputs should be, if the call is a test case.
  std::vector<Tensor> expected = {};
};

/// One call from .npy files, or a call from each .npz.
std::vector<Call> read_calls(const std::vector<std::string>& files, const MethodInfo& method);

/// The outputs that one call should give from .npy files, or those of a call from each .npz.
std::vector<std::vector<Tensor>> read_expected(const std::vector<std::string>& files,
                                               const MethodInfo& method);

/// The same on every run. Floats are normal, and integers 0 or 1, which suits indices and masks.
Call random_call(const MethodInfo& method);

/// Throws if an output file would replace one of `input_files`, or another output.
void check_output_folder(const std::filesystem::path& folder, const std::vector<Call>& calls,
                         const MethodInfo& method, const std::vector<std::string>& input_files);

void create_folder(const std::filesystem::path& folder);

/// Writes a .npz of arrays called `stem`0, `stem`1 and so on, and leaves the commit to the caller.
void write_npz(AtomicFile& file, std::string_view stem, const std::vector<Tensor>& tensors);

/// Creates the folder if need be. No file appears until all are written.
void write_outputs(const std::filesystem::path& folder, const std::vector<Call>& calls);

}  // namespace taper::cli
