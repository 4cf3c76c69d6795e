#pragma once

#include <vector>

#include "formats/file_kind.h"
#include "taper/runtime.h"

namespace taper {

/// What errors call a program that has no path.
inline constexpr const char* kProgramInMemory = "the program in memory";

/// As `Program::load`.
Program load_pte(const InputFile& program, const std::vector<InputFile>& weights,
                 Checksums checksums);

}  // namespace taper
