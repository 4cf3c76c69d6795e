#include "aten/rules/runtime/families.h"

namespace taper::aten {

void add_runtime_rules(Rules& moving, Rules& /*arithmetic*/) {
  add_query_rules(moving);
  add_llama_rules(moving);
}

}  // namespace taper::aten
