// The one place that decides whether a file may be written over.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace taper {

struct OutputFile {
  /// The flag or option that names the file.
  std::string_view option;
  std::filesystem::path path;  ///< Empty if the option was not given.
};

/// Throws if an output would replace an input or another output, through any link too, or would
/// replace a `torch.export` archive, which taper could never write again. `role` names the inputs.
void require_distinct(const std::vector<OutputFile>& outputs,
                      const std::vector<std::string>& inputs = {}, std::string_view role = "input");

}  // namespace taper
