#pragma once

#include <CLI/CLI.hpp>

#include "cli/bench/commands.h"

namespace taper::cli {

/// Adds `taper bench` and its commands.
void add_bench(CLI::App& app, BenchFlags& flags, int& status);

}  // namespace taper::cli
