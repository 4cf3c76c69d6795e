#include "aten/rules/extensions/families.h"

namespace taper::aten {

void add_runtime_rules(Rules& moving, Rules& arithmetic) {
  add_query_rules(moving);
  add_llama_rules(moving);
  add_hadamard_rules(arithmetic);
  add_quantized_rules(moving);
  add_vulkan_rules(moving, arithmetic);
  add_quantized_vulkan_rules(moving);
}

}  // namespace taper::aten
