#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace taper::pt2 {

/// The operators that `run_decompositions()` makes of one that has no rule, all named as in
/// "aten.add.Tensor". Nothing if it is not known to replace the operator.
std::optional<std::vector<std::string_view>> decomposition_of(std::string_view target);

}  // namespace taper::pt2
