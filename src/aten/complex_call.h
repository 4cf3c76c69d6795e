// Calls that have a complex argument.
#pragma once

#include <vector>

#include "aten/rule_table.h"

namespace taper::aten {

/// Looks into lists too.
bool is_complex(const Argument& argument);

/// Takes what `rule` would for real arguments. It uses the operator's complex rule if it has one.
/// Otherwise the operator must be linear, so that `rule` can be applied to the parts.
Values call_with_complex(Builder& builder, const Signature& functional, const Rule& rule,
                         const std::vector<Argument>& arguments);

}  // namespace taper::aten
