// What a reader does with the results of a rule.
#pragma once

#include "aten/operator.h"

namespace taper::aten {

/// Whether the operator changes this argument without returning it, as a cache update does.
bool is_written_aside(const Signature& signature, size_t formal);

/// Removes from the front of `results` the new values of the arguments that are written aside, if
/// the rule gives those beside the `returned` ones.
Values take_written_aside(const Signature& signature, Values& results, size_t returned);

/// The pairs of a complex result of this rank, from a rule that may have left it real.
Value as_pairs(Value result, int64_t rank);

/// What a graph holds for a result of this dtype. For one that is held as bits, a rule gives either
/// those or the values.
Value as_held(Value result, DType dtype);

}  // namespace taper::aten
