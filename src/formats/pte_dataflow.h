// How values flow between a stored method's instructions, as all its readers must work that out.
#pragma once

#include "formats/pte.h"

namespace taper::pte {

/// Null unless the value is a tensor. -1, which stands for None in a list, is none.
const TensorValue* tensor_at(const Plan& plan, ValueId id);

/// The tensors of a list, less its Nones, or else the value itself.
Dims members_of(const Plan& plan, ValueId id);

/// How many arguments of a kernel call come before its outs, going by those that its last argument
/// returns again. It serves where the operator's signature is unknown. The call must have
/// arguments.
size_t count_kernel_inputs(const Plan& plan, const Instruction& call);

}  // namespace taper::pte
