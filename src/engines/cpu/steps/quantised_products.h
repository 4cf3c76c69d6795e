// Products whose weights are quantised.
#pragma once

#include "engines/cpu/steps/product.h"
#include "engines/cpu/steps/quantised_panels.h"

namespace taper::cpu {

struct NarrowProduct {
  Tiling tiling;
  Place input;
  NarrowMatrices weights;
  std::vector<BatchItem> batch;
  Destination to;
};

/// The input is floats, and each task widens the few weights that it is about to use.
void add_widening_product(Planner& planner, const std::string& name, NarrowProduct product);
/// The input is bytes. If it is of a `Discretise`, each row has its affine before it. A tap has
/// `tap_terms`.
void add_byte_product(Planner& planner, const std::string& name, NarrowProduct product,
                      const Group& group, int64_t tap_terms);

void plan_narrow_matmul(Planner& planner, const QuantisedWeight& weight, const Group& group);

}  // namespace taper::cpu
