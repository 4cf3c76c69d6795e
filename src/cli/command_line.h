#pragma once

namespace taper::cli {

/// Returns the exit status: 0 on success, 1 on any failure, and 2 on a usage error.
int run_command_line(int argc, char** argv);

}  // namespace taper::cli
