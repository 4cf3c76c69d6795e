// A call of an operator that has no rule, for which the application gives a kernel.
#pragma once

#include <algorithm>
#include <set>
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

  std::string name;      ///< Without an overload, such as "mylib::soft_clip".
  std::string overload;  ///< Empty for the default one.
  /// In the order of its schema, with defaults filled in. A dtype is ExecuTorch's code for it.
  std::vector<Argument> arguments;
  /// False for a `.pt2` that has no schema of the operator. Its `arguments` then lack any trailing
  /// ones that the call left at their defaults.
  bool has_schema = true;
  /// False for a call in a `.pte`, which PyTorch can no longer decompose.
  bool is_from_export = false;

  // How ExecuTorch calls the operator.
  static constexpr int64_t kOneTensor = -1;
  std::string out_overload = "out";
  /// For each value that the operator returns, the length of its tensor list, or `kOneTensor`.
  Dims returns;
  /// The positions of the arguments that are `Tensor?[]`, and not `Tensor[]`.
  std::set<size_t> optional_lists;

  int64_t node_count() const override { return 1; }
};

/// The call that a node makes or is a result of. Null for any other node.
inline const CustomCall* custom_call_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id].op.is<prim::Result>() ? graph[graph[id].operands[0]] : graph[id];
  const auto* opaque = node.op.as<prim::Opaque>();
  return opaque != nullptr ? dynamic_cast<const CustomCall*>(opaque->code.get()) : nullptr;
}

/// Whether the graph or one of its bodies needs a kernel from the application to run.
inline bool has_custom_calls(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto has_some = [](const prim::Body& body) { return has_custom_calls(*body); };
    if (custom_call_of(graph, id) != nullptr ||
        std::ranges::any_of(graph[id].op.bodies(), has_some))
      return true;
  }
  return false;
}

}  // namespace taper
