#pragma once

#include <vector>

#include "aten/argument.h"
#include "import/pt2/json.h"

namespace taper::pt2 {

/// An input of the exported function, with its name in the graph.
struct FlatInput {
  std::string name;
  aten::Argument value;
};

/// Adds a check for each assumption about the inputs' sizes that export made while tracing.
/// `program` is the root of the JSON.
void check_guards(Json program, const std::vector<FlatInput>& inputs, Builder& builder);

}  // namespace taper::pt2
