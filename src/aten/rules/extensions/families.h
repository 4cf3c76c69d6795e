// Operators that ask about tensors, and ExecuTorch's own, with one function for each file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten {

void add_query_rules(Rules& rules);
void add_llama_rules(Rules& rules);
void add_hadamard_rules(Rules& rules);
void add_quantized_rules(Rules& rules);
void add_vulkan_rules(Rules& moving, Rules& arithmetic);
void add_quantized_vulkan_rules(Rules& rules);

}  // namespace taper::aten
