#pragma once

#include <filesystem>
#include <vector>

#include "formats/ptd.h"
#include "taper/runtime.h"

namespace taper {

/// The entries of several `.ptd` files. Throws if two have the same key.
ptd::Weights read_weights(const std::vector<std::filesystem::path>& paths, Checksums checksums);

}  // namespace taper
