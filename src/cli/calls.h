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

void create_folder(const std::filesystem::path& folder);

/// Such as "output0.npy".
std::string array_name(std::string_view stem, size_t index);

// These leave the commit to the caller.

void write_npy(AtomicFile& file, const Tensor& tensor);
/// The arrays are called `stem`0, `stem`1 and so on. The file ends with the `comment`.
void write_npz(AtomicFile& file, std::string_view stem, const std::vector<Tensor>& tensors,
               std::string_view comment = "");

}  // namespace taper::cli
