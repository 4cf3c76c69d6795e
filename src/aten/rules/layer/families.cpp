#include "aten/rules/layer/families.h"

namespace taper::aten {

void add_layer_rules(Rules& /*moving*/, Rules& arithmetic) {
  add_activation_rules(arithmetic);
  add_product_rules(arithmetic);
  add_normalisation_rules(arithmetic);
  add_image_rules(arithmetic);
}

}  // namespace taper::aten
