// The operators of `torch` itself, with one function for each file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten::tensor {

void add_elementwise_rules(Rules& rules);
void add_elementary_function_rules(Rules& rules);
void add_special_function_rules(Rules& rules);
void add_float_format_rules(Rules& rules);

void add_creation_rules(Rules& rules);
void add_range_rules(Rules& rules);
void add_random_rules(Rules& rules);

void add_view_rules(Rules& rules);
void add_slicing_rules(Rules& rules);
void add_strided_rules(Rules& rules);
void add_joining_rules(Rules& rules);
void add_padding_rules(Rules& rules);

void add_indexing_rules(Rules& rules);
void add_scattering_rules(Rules& rules);
void add_filtering_rules(Rules& rules);
void add_sorting_rules(Rules& rules);
void add_searching_rules(Rules& rules);

void add_reduction_rules(Rules& rules);
void add_statistics_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_cumulative_rules(Rules& rules);
void add_calculus_rules(Rules& rules);

}  // namespace taper::aten::tensor
