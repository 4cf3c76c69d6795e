// Weights as `kInt16Kernel` takes them.
#pragma once

#include "engines/cpu/kernels/int16.h"
#include "engines/cpu/plan.h"
#include "engines/cpu/steps/panels.h"

namespace taper::cpu {

/// Matrices of floats whose K is [tap, channel].
struct Int16Shape {
  Panels panels;
  int64_t matrices;
  int64_t channels;
  int64_t longest_group;

  int64_t taps() const { return panels.k() / channels; }
  WeightFormat format() const;
};

/// Whether the products gain more than it costs to round the inputs.
bool int16_pays(const Machine& machine, const Int16Shape& shape, int64_t rows);

/// `make_panels` gives the floats, packed. Nothing if one of them is not finite, or nearly all are
/// zero.
std::optional<PackedMatrices> pack_int16(Planner& planner, NodeId id, const Format& format,
                                         const Int16Shape& shape, const SimdFacts& simd,
                                         const std::function<Tensor()>& make_panels);

}  // namespace taper::cpu
