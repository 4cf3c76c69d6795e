#include "aten/rules/tensor/families.h"

namespace taper::aten {

void add_tensor_rules(Rules& moving, Rules& arithmetic) {
  add_creation_rules(moving);
  add_view_rules(moving);
  add_indexing_rules(moving);
  add_elementwise_rules(arithmetic);
  add_reduction_rules(arithmetic);
}

}  // namespace taper::aten
