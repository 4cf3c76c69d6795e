// The blocked, threaded GEMM that `MatMul` and `Convolution` share.
#pragma once

#include <optional>
#include <string>

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"
#include "engines/cpu/steps/panels.h"
#include "engines/cpu/steps/tiling.h"

namespace taper::cpu {

/// A group's result, with the operands of its epilogue.
struct Destination {
  /// In the shape of the group's head.
  Place output;
  Epilogue epilogue;
  std::optional<Address> bias;
  std::optional<Address> residual;

  /// Allocates the result with the head's axes nested in `order`.
  Destination(Planner& planner, const Group& group, std::optional<NodeId> bias_node,
              const SmallDims& order);

  const float* bias_at(const Frame& frame, int64_t offset = 0) const {
    return bias ? frame.floats(*bias) + offset : nullptr;
  }
  const float* residual_at(const Frame& frame, int64_t offset = 0) const {
    return residual ? frame.floats(*residual) + offset : nullptr;
  }
  /// From an element of the output, which is in this column.
  FloatOutput float_output(const Frame& frame, int64_t offset, int64_t column) const {
    return {frame.floats(output) + offset, bias_at(frame, column), &epilogue,
            residual_at(frame, offset)};
  }
};

/// Right-hand matrices of one shape, packed one after another.
struct PackedMatrices {
  Panels panels;
  Address address;

  /// Null unless they were packed while planning.
  const float* constant() const { return static_cast<const float*>(address.constant); }
};

/// How a weight is seen as [batch..., K..., columns].
struct WeightOrder {
  /// For a convolution's [groups * outputs, inputs, taps...]. It is 0 for a matmul's weight, which
  /// has that form already.
  int64_t groups = 0;
  KOrder k_order = KOrder::TapsThenChannels;

  Layout arrange(Layout weight) const;
  int64_t batch_axes(int64_t rank) const { return groups > 0 ? 1 : rank - 2; }
};

/// Packs a constant now, and anything else on each run.
PackedMatrices pack_matrices(Planner& planner, NodeId id, const WeightOrder& order,
                             const SimdFacts& simd);

/// One of several GEMMs of the same shape: offsets, and the number of its right-hand matrix.
struct BatchItem {
  int64_t input = 0;
  int64_t matrix = 0;
  int64_t output = 0;
  int64_t bias = 0;
};

/// How a GEMM is cut into tasks.
struct Blocking {
  int64_t k;                   ///< Of one cache block.
  std::vector<Interval> rows;  ///< Of tiles.
  int64_t column_blocks;

  int64_t count() const { return std::ssize(rows) * column_blocks; }
  Interval tiles(int64_t task) const { return rows[task % count() / column_blocks]; }
  Interval panels(int64_t task, const Panels& all) const {
    return even_share(all.count(), column_blocks, task % column_blocks);
  }
};

/// A task keeps a block of the input in the second-level cache, and streams weights past it.
Blocking choose_blocking(const Machine& machine, const Tiling& tiling, const Panels& panels,
                         int64_t batch);

void add_gemm(Planner& planner, const std::string& name, const Tiling& tiling, const Place& input,
              const PackedMatrices& weights, std::vector<BatchItem> batch, const Destination& to);

/// The offset of each index into the layout's first `axes` axes, in order.
Dims leading_offsets(const Layout& layout, int64_t axes);

/// Where a matmul's operand has its matrix for each of the result's.
Dims batch_offsets(const Layout& operand, SmallDims result);

}  // namespace taper::cpu
