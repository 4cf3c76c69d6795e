// Which nodes of a stage become one of XNNPACK's.
#pragma once

#include <optional>
#include <vector>

#include "graph/quant_params.h"
#include "plan/stages.h"

namespace taper::emit::xnnpack {

struct Call {
  NodeId head;
  NodeId result;
  /// The head's operands, with the integers behind them if it `is_on_integers`.
  std::vector<NodeId> inputs;
  std::optional<NodeId> bias = {};  ///< A matmul's bias.
  std::optional<prim::Clamp> limits = {};
  bool transposes_right = false;
  /// The call stands for a `Dequantize` of each input that is not constant, and a last `Quantize`.
  bool is_on_integers = false;
  Origins origins = {};
};

/// In order. A node that no call reads has none.
std::vector<Call> choose_calls(const Graph& graph, const Stage& stage);

}  // namespace taper::emit::xnnpack
