// The commands of IREE's own benchmarks, as its benchmark_helper.py makes them on POSIX.
#pragma once

#include <string>

#include "tools/bench/json_file.h"
#include "tools/bench/suite/suite.h"

namespace taper::bench::iree {

// These take records as `PackReader` gives them, and the folder of the artifacts, which may be
// empty.

Words run_command(const Json& run, const std::string& root);
Words compile_command(const Json& generation, const std::string& root);
/// Empty if the source needs no import.
Words import_command(const Json& generation, const std::string& root);

}  // namespace taper::bench::iree
