// Reads what torch.export.save writes.
#pragma once

#include <optional>
#include <vector>

#include "base/memory.h"
#include "graph/model.h"

namespace taper::pt2 {

/// Whether it is a `.pt2`, of this release of PyTorch or any other.
bool is_archive(const Bytes& file);

/// The model, with its mutations turned into values. Weights stay in the file.
Model read_model(const Bytes& file);

/// The flattened example inputs, unless there are none, or they hold more than tensors and numbers.
std::optional<std::vector<Tensor>> read_example_inputs(const Bytes& file);

}  // namespace taper::pt2
