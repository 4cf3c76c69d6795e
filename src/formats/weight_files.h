#pragma once

#include <vector>

#include "formats/file_kind.h"
#include "formats/ptd.h"
#include "taper/runtime.h"

namespace taper {

struct WeightFiles {
  std::vector<Bytes> files;
  ptd::Weights entries;
};

/// Reads several `.ptd` files. Throws if two have the same key.
WeightFiles read_weights(const std::vector<InputFile>& files, Checksums checksums);

}  // namespace taper
