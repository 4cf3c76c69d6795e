// Packs the float weights of a GEMM, for the microkernel that suits them.
#pragma once

#include "engines/cpu/plan.h"
#include "engines/cpu/steps/panels.h"

namespace taper::cpu {

/// How a weight is seen as [batch..., K..., columns].
struct WeightOrder {
  /// For a convolution's [groups * outputs, inputs, taps...]. It is 0 for a matmul's weight, which
  /// has that form already.
  int64_t groups = 0;
  KOrder k_order = KOrder::TapsThenChannels;

  Layout arrange(Layout weight) const;
  int64_t batch_axes(int64_t rank) const { return groups > 0 ? 1 : rank - 2; }
};

/// As float32. Packs a constant now, and anything else on each run.
PackedMatrices pack_matrices(Planner& planner, NodeId id, const WeightOrder& order,
                             const SimdFacts& simd);

/// As int16, if the precision allows that and a GEMM of so many rows is quicker so.
std::optional<PackedMatrices> pack_rounded(Planner& planner, NodeId id, const WeightOrder& order,
                                           const SimdFacts& simd, int64_t rows);

/// The same, or else as wide as the weight is stored.
PackedMatrices pack_for_gemm(Planner& planner, NodeId id, const WeightOrder& order, int64_t rows);

/// The offset of each index into the layout's first `axes` axes, in order.
Dims leading_offsets(const Layout& layout, int64_t axes);

}  // namespace taper::cpu
