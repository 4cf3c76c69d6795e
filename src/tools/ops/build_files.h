// The two files from which ExecuTorch's code generator makes a selective build.
#pragma once

#include <string>
#include <vector>

#include "tools/ops/usage.h"

namespace taper::ops {

struct FunctionsYaml {
  std::string text;
  /// The operators that have no entry, since PyTorch has no `aten::` schema for them.
  std::vector<std::string> left_out;
};

/// A `functions.yaml`, which binds each operator's schema to a kernel.
FunctionsYaml functions_yaml(const Usage& usage);

/// A `selected_operators.yaml`, which selects operators and their dtypes.
std::string selected_operators_yaml(const Usage& usage);

}  // namespace taper::ops
