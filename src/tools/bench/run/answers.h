// Is an entry's answer right?
#pragma once

#include <filesystem>

#include "tools/bench/run/process.h"
#include "tools/bench/suite/commands.h"

namespace taper::bench {

/// The files that a run with `-o folder` wrote, in the order of the calls or outputs.
Words written_outputs(const std::filesystem::path& folder, const ModelPart& model);

/// Returns the largest error, as `taper check` defines it. Throws if that is beyond the tolerance,
/// which unless the suite gives one follows from the module's file, as in `taper check`. Ties may
/// be resolved otherwise.
double check_answer(const Entry& entry, const Commands& commands, const Words& written,
                    const Words& expected, Deadline deadline);

}  // namespace taper::bench
