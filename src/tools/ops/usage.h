// What stored programs ask of a runtime: kernels and delegates.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "taper/runtime.h"

namespace taper::ops {

struct OperatorUse {
  std::string name;  ///< Such as "aten::add.out".
  /// The instructions that call it.
  int64_t count = 0;
  /// PyTorch's names for the types of the tensors that it is given.
  std::set<std::string> dtypes = {};
  /// For each kind of call, its tensors' dtypes and dimension orders, as ExecuTorch's registry
  /// spells them: "v1/6;0,1|6;0,1".
  std::set<std::string> kernel_keys = {};
  /// The paths of the programs that list it.
  std::set<std::string> programs = {};
};

struct DelegateUse {
  std::string name;  ///< The backend's, such as "XnnpackBackend".
  int64_t count = 0;
};

/// Each name appears once, in the order of the programs, their methods and the methods' tables.
struct Usage {
  std::vector<OperatorUse> operators;
  std::vector<DelegateUse> delegates;
};

/// Reads `.pte` and `.bpte` files as they are stored, so taper need not know their operators.
Usage read_usage(const std::vector<std::string>& paths, Checksums checksums);

}  // namespace taper::ops
