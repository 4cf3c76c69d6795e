// What a run found, and how a file of results holds it.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/json_file.h"
#include "tools/bench/run/host.h"
#include "tools/bench/suite/suite.h"

namespace taper::bench {

struct Outcome {
  Entry entry;
  std::string failure = {};  ///< If this is empty, the rest is filled.
  Json build = {};           ///< From `Artifacts::build`.
  double error = 0;
  /// What each repetition printed, as `taper run --json` does. Only `median_ms` is sure to be
  /// there.
  std::vector<Json> repetitions = {};
};

/// The results, in IREE's layout. Entries that failed are under `failures`.
Json results_json(std::vector<Outcome> outcomes, const Commit& commit);

}  // namespace taper::bench
