// The operators of `torch` itself, with one function for each file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten {

void add_creation_rules(Rules& rules);
void add_view_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_reduction_rules(Rules& rules);

}  // namespace taper::aten
