// Building and recognising quantised values.
#pragma once

#include <optional>

#include "graph/ops.h"

namespace taper {

/// The integer n stands for (n - zero_point) * scale.
struct Affine {
  float scale;
  float zero_point;

  auto operator<=>(const Affine&) const = default;
};

/// The same for each block of a tensor.
struct Grid {
  Value scale;
  Value zero_point;

  bool operator==(const Grid&) const = default;
};

/// All values of an integer dtype.
Bounds range_of(DType dtype);

Value quantise(Value x, const Grid& grid, const prim::Quantise& op);
Value dequantise(Value x, const Grid& grid);
/// Of a `Quantise` or a `Dequantise`.
inline Grid grid_of(Value x) { return {x.operand(1), x.operand(2)}; }
/// One block that covers x.
Grid fixed_grid(Value x, Affine affine);

/// Maps `range` onto zero and all of x along some axes, in steps of at least `epsilon`.
Grid spanning_grid(Value x, const Dims& axes, Bounds range, double epsilon);
/// What a `Discretise` chooses for a block with these extremes, counting its steps from 0.
Affine spanning_affine(const prim::Discretise& op, float lowest, float highest);

/// Whether floats are zero points from `spanning_grid`, which an integer dtype holds exactly.
bool is_whole(const Graph& graph, NodeId id, DType dtype);

/// Of a `Quantise` to 8 bits or a `Dequantise` from them, if one positive scale and one zero point
/// of that dtype serve all elements in every call.
std::optional<Affine> affine_of(const Graph& graph, NodeId id);
inline std::optional<Affine> affine_of(Value x) { return affine_of(x.builder().graph(), x.id()); }

}  // namespace taper
