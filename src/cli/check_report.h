#pragma once

#include <string>

#include "cli/json.h"
#include "tools/checker/check.h"

namespace taper::cli {

std::string outcome_text(const checker::Outcome& outcome);
/// What follows the outcomes. `has_source` says that the program was held against one.
std::string verdict_text(const checker::Report& report, bool has_source);
/// The same as one paragraph, which stands without the outcomes.
std::string verdict_sentences(const checker::Report& report, bool has_source);
Json to_json(const checker::Report& report, bool has_source);

}  // namespace taper::cli
