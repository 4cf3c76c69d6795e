#include "aten/rules/tensor/families.h"

namespace taper::aten {

void add_tensor_rules(Rules& moving, Rules& arithmetic) {
  using namespace tensor;
  add_elementwise_rules(arithmetic);
  add_elementary_function_rules(arithmetic);
  add_special_function_rules(arithmetic);
  add_float_format_rules(moving);

  add_creation_rules(moving);
  add_range_rules(moving);
  add_random_rules(moving);

  add_view_rules(moving);
  add_slicing_rules(moving);
  add_strided_rules(moving);
  add_joining_rules(moving);
  add_padding_rules(moving);

  add_indexing_rules(moving);
  add_scattering_rules(moving);
  add_filtering_rules(moving);
  add_sorting_rules(moving);
  add_searching_rules(moving);

  add_reduction_rules(arithmetic);
  add_statistics_rules(arithmetic);
  add_norm_rules(arithmetic);
  add_cumulative_rules(arithmetic);
  add_calculus_rules(arithmetic);
}

}  // namespace taper::aten
