#pragma once

#include "tools/inspect/comparison/comparison.h"
#include "tools/inspect/json.h"

namespace taper::comparison {

/// What `--json` prints, and viewer/src/compare/data.ts describes.
inspect::Json to_json(const Comparison& comparison);

/// For a terminal: the totals and the largest changes of each method that has layers.
std::string summary_of(const Comparison& comparison);

/// A web page that needs no other file.
std::string render_page(const Comparison& comparison);

}  // namespace taper::comparison
