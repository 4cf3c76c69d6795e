#pragma once

#include <string>

#include "cli/json.h"
#include "tools/check/check.h"

namespace taper::cli {

void print_outcome(const checker::Outcome& outcome);
/// What follows the outcomes. `has_source` says that the program was held against one.
void print_verdict(const checker::Report& report, bool has_source);
Json to_json(const checker::Report& report, bool has_source);

}  // namespace taper::cli
