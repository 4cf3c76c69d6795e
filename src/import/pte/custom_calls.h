// Kernel calls of operators that have no rule, for which the application gives kernels.
#pragma once

#include <string_view>

#include "formats/source_info.h"
#include "import/pte/slots.h"

namespace taper {

/// Whether a kernel without a rule, such as "mylib::soft_clip.out", is left to the application.
bool is_custom_kernel(std::string_view name);

/// Adds the `CustomCall` of such an instruction, and writes its outs. `source` is null unless taper
/// wrote the program.
void call_custom_kernel(const pte::Plan& plan, const pte::Instruction& instruction,
                        const CustomCallSource* source, Builder& builder, Slots& slots);

}  // namespace taper
