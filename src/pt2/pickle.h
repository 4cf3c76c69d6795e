#pragma once

#include <optional>
#include <vector>

#include "base/memory.h"

namespace taper::pt2 {

/// The tensors and numbers in what `torch.save` wrote, depth first through tuples, lists and the
/// values of dicts. Numbers become rank-0 tensors, and None is left out. Returns nothing if there
/// are other objects. Nothing in the pickle is executed.
std::optional<std::vector<Tensor>> read_saved_leaves(const Bytes& saved);

}  // namespace taper::pt2
