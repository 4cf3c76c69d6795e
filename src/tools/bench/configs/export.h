// A suite in the layout of IREE's configs.
#pragma once

#include "tools/bench/json_file.h"
#include "tools/bench/suite/commands.h"

namespace taper::bench {

/// The entries by device, each device in as many shards as it asks for.
Json execution_config(const Suite& suite);
Json compilation_config(const Suite& suite);

/// Whether a generation config, as `PackReader` gives it, is one that those two wrote.
bool is_ours(const Json& generation);
/// What a generation config's commands need of it. Tags and tolerances are left out.
Module module_of(const Json& generation);
/// What stands in for `taper run` in a run config of ours.
Words tool_of(const Json& run);

}  // namespace taper::bench
