// Gives bytes to each of taper's readers, and uses what comes of them as the commands would.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/memory.h"

namespace taper::fuzz {

using Reader = void (*)(const Bytes& input);

/// By name. Where a reader needs two files, its input is a zip archive of them.
const std::map<std::string, Reader>& readers();

/// Runs a reader under small limits. A `taper::Error` is a fine outcome, and any other exception
/// escapes. Checksums are ignored, or nothing would get past them.
void feed(Reader reader, std::string_view input);

/// In a folder that lasts as long as the process.
std::filesystem::path scratch_file(const std::string& name);

}  // namespace taper::fuzz
