// The operators that only select, repeat or arrange elements, and so work on any encoding of them.
#pragma once

#include <string_view>

#include "aten/signature.h"

namespace taper::aten {

/// Whether `name` is one of `names`, which are separated by spaces.
bool lists(std::string_view names, std::string_view name);

/// Each element of its results is zero or an element of its data, unless it has a flag `accumulate`
/// that is set.
bool moves_elements(const Signature& functional);

/// Whether such an operator, or a linear one, takes data there, and not indices, masks or sizes.
bool is_data(const Formal& formal);

}  // namespace taper::aten
