// A bundled program (.bpte): a .pte with test cases for its methods.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/memory.h"

namespace taper::bpte {

/// Numbers are rank-0 tensors.
struct Case {
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

struct Bundle {
  Bytes program;
  std::map<std::string, std::vector<Case>> cases;  ///< By method.
};

Bundle read(const Bytes& file);

}  // namespace taper::bpte

namespace taper {

/// The .pte that a file is, or that it bundles. Says what the file is instead, if neither.
Bytes stored_program(const Bytes& file);

}  // namespace taper
