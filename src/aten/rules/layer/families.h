// The operators of `torch.nn.functional`, `torch.fft` and torchvision, with one function for each
// file.
#pragma once

#include "aten/rule_table.h"

namespace taper::aten {

void add_activation_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_normalisation_rules(Rules& rules);
void add_image_rules(Rules& rules);

}  // namespace taper::aten
