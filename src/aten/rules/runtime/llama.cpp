#include "aten/rules/runtime/families.h"
namespace taper::aten {
void add_llama_rules(Rules& /*rules*/) {}
}  // namespace taper::aten
