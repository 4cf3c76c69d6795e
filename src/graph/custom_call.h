// A call of an operator that has no rule, for which the application gives a kernel.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// The code of a `prim::Opaque` whose results are the operator's, with tensor lists flattened.
/// The operator writes to none of its arguments, and the shapes of its results are known before it
/// runs.
struct CustomCall final : prim::OpaqueCode {
  // Arguments that are the node's operands, by position.
  struct TensorOperand {
    size_t index;
  };
  struct TensorListOperands {
    std::vector<size_t> indices;
  };
  /// A rank-0 int64, float64 or bool that stands for a Python number, such as a dynamic size.
  struct ScalarOperand {
    size_t index;
  };
  /// Rank-0 int64 operands that stand for a list of integers, such as a dynamic shape.
  struct IntListOperands {
    std::vector<size_t> indices;
  };
  /// `std::monostate` is Python's None.
  using Argument =
      std::variant<std::monostate, bool, int64_t, double, std::string, Dims, std::vector<double>,
                   TensorOperand, TensorListOperands, ScalarOperand, IntListOperands>;

  std::string name;                 ///< Without an overload, such as "mylib::soft_clip".
  std::string overload;             ///< Empty for the default one.
  std::vector<Argument> arguments;  ///< In the order of its schema, with defaults filled in.

  int64_t node_count() const override { return 1; }
};

/// The call that a node makes or is a result of. Null for any other node.
inline const CustomCall* custom_call_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id].op.is<prim::Result>() ? graph[graph[id].operands[0]] : graph[id];
  const auto* opaque = node.op.as<prim::Opaque>();
  return opaque != nullptr ? dynamic_cast<const CustomCall*>(opaque->code.get()) : nullptr;
}

}  // namespace taper
