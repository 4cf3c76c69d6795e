// Calls with a dtype that graphs hold as bits: uint16, uint32 or float8.
#pragma once

#include <vector>

#include "aten/argument.h"

namespace taper::aten {

/// Replaces such tensors and dtypes among a rule's arguments by ones that the rule takes. An
/// operator that only moves elements gets the bits, and any other the values.
void unwrap_bits(Builder& builder, const Signature& functional, std::vector<Argument>& arguments);

}  // namespace taper::aten
