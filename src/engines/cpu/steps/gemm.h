// The blocked, threaded GEMM that matmuls and convolutions of every number format share.
#pragma once

#include <optional>
#include <string>

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"
#include "engines/cpu/steps/packing.h"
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

/// One of several GEMMs of the same shape: offsets, and the number of its right-hand matrix.
struct BatchItem {
  int64_t input = 0;
  int64_t matrix = 0;
  int64_t output = 0;
  int64_t bias = 0;
};

/// The rows of a GEMM: where they lie, and where their results go.
struct GemmRows {
  Address input;
  /// Its inputs are prepared rows if the microkernel needs those.
  const Tiling* tiling;
  /// Then this leads from the input to them, with the same tiles. It is null if they are made
  /// already.
  const Tiling* preparation = nullptr;
  int64_t length = 0;  ///< Of a row before that.
};

/// For a matmul, whose rows are adjacent in the output.
GemmRows matrix_rows(Planner& planner, const Place& input, int64_t length,
                     const PackedMatrices& weights);

/// Prepares rows in a step of their own. Each item goes from its `input` to its `output`.
void add_preparation(Planner& planner, const PackedMatrices& weights, const Tiling& rows,
                     int64_t length, const Address& input, const Place& prepared,
                     std::vector<BatchItem> batch);

/// Gives `kInt8Kernel` what it needs for one item.
using Int8Scaler = std::function<Int8Scaling(const Frame&, const Destination&, const BatchItem&)>;

void add_gemm(Planner& planner, const std::string& name, GemmRows rows,
              const PackedMatrices& weights, std::vector<BatchItem> batch, const Destination& to,
              Int8Scaler scaler = {});

/// A product of two matrices.
struct Gemm {
  std::string name;
  GemmRows rows;
  PackedMatrices weights;
  Destination to;
  Int8Scaler scaler = {};
};

/// Those of a group and of its siblings, in one parallel loop. A task takes the same rows, and the
/// same share of the columns, of each in turn.
void add_gemms(Planner& planner, const Group& group, std::vector<Gemm> gemms);

/// Where a matmul's operand has its matrix for each of the result's.
Dims batch_offsets(const Layout& operand, SmallDims result);

}  // namespace taper::cpu
