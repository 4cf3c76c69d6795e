// Which portable kernel computes each node of a lowered graph.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace taper::emit {

struct TensorArgument {
  NodeId node;
  /// What it is converted to first, if anything.
  std::optional<DType> dtype = {};
};

struct TensorListArgument {
  std::vector<NodeId> nodes;  ///< -1 stands for None.
  bool is_optional = false;
};

/// The node's own result, among a kernel's outs.
struct Result {};

/// A further out, which the kernel insists on writing.
struct Discarded {
  TensorType type;
};

using KernelArgument = std::variant<std::monostate, bool, int64_t, double, std::string, Dims, Size,
                                    Shape, std::vector<double>, TensorArgument, TensorListArgument>;

struct KernelCall {
  std::string op;  ///< With its namespace, unless that is "aten".
  std::vector<KernelArgument> arguments;
  std::vector<std::variant<Result, Discarded>> outs = {Result{}};
  /// False for an ATen operator that ExecuTorch has no kernel for.
  bool is_in_executorch = true;
  /// The kernel may leave its out unwritten where that should be zeros.
  bool needs_zeros = false;
};

/// Throws if there is no kernel.
KernelCall kernel_call(const Graph& graph, NodeId id);

bool has_kernel(const prim::Resize& resize, const Shape& input);
/// Whether `index_put_` takes a `Scatter`: one vector of indices, clamped to be no less than 0.
bool has_kernel_in_place(const Graph& graph, NodeId id);

}  // namespace taper::emit
