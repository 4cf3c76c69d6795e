#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "taper/runtime.h"

namespace taper {

/// Loads a `torch.export` archive (`.pt2`) or an ExecuTorch program (`.pte`), told apart by
/// content. The result can be run or compiled.
Program load_model(const std::filesystem::path& path);

/// The example inputs that a `.pt2` was exported with, if the file keeps any.
std::optional<std::vector<Tensor>> load_example_inputs(const std::filesystem::path& path);

struct CompileOptions {
  std::string backend = "portable";
  /// Further methods of the program, by name. Each model must have a single method.
  std::map<std::string, Program> methods = {};
  /// Leaves out source files, lines and module names.
  bool strip = false;
};

struct CompileReport {
  int64_t file_bytes = 0;
  int64_t weight_bytes = 0;
  /// Scratch memory that stock ExecuTorch needs for the largest method.
  int64_t arena_bytes = 0;
  int64_t instructions = 0;
};

/// Writes `model` as an ExecuTorch program. On failure, whatever was at `output` is untouched.
CompileReport compile(const Program& model, const std::filesystem::path& output,
                      const CompileOptions& options = {});

}  // namespace taper
