#pragma once

#include "graph/ops.h"

namespace taper::aten::tensor {

/// For each row of a matrix, as a column: the position of the element that would be at `place` if
/// the row were sorted. Of equal elements it is the one that PyTorch's `kthvalue` names.
Value quickselect(Value rows, Value place);

}  // namespace taper::aten::tensor
