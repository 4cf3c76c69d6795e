// The operators of `torch.linalg` that factor real matrices, with one function for each file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten::linalg {

void add_exponential_rules(Rules& rules);
void add_lu_rules(Rules& rules);
void add_qr_rules(Rules& rules);
void add_spectrum_rules(Rules& rules);
void add_triangular_rules(Rules& rules);

}  // namespace taper::aten::linalg
