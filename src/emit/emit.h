// The backend that writes calls to ExecuTorch's portable kernels.
#pragma once

#include "emit/data_pool.h"
#include "emit/delegator.h"
#include "formats/pte.h"
#include "formats/source_info.h"
#include "graph/custom_call.h"
#include "graph/model.h"

namespace taper::emit {

/// Rewrites the graph until each node is constant, has a portable kernel, or is one that the
/// delegator takes.
Graph lower(Graph graph, const Delegator* delegator = nullptr);

/// Whether ExecuTorch has a kernel for a node of a lowered graph that computes a tensor.
bool is_in_executorch(const Graph& graph, NodeId id);

/// A node that a delegate was offered and that portable kernels run.
struct OutsideNode {
  std::string op;
  Origins origins;
  std::string reason;
};

/// A custom operator that a method calls.
struct CustomOperatorUse {
  std::shared_ptr<const CustomCall> call;  ///< The first one.
  std::string location;
};

/// The tensor that takes most of an arena, at the upper bounds of its sizes.
struct LargestTensor {
  TensorType type = {DType::Bool, {}};
  double bytes = 0;
  int64_t instruction = 0;  ///< The first at which it is alive.
};

struct EmittedMethod {
  pte::Plan plan;
  MethodSource source;
  LargestTensor largest_tensor;
  /// The operators that it calls and ExecuTorch has no kernel for, with a source line of each.
  std::map<std::string, std::string> missing_kernels;
  /// By the name of the kernel that ExecuTorch needs.
  std::map<std::string, CustomOperatorUse> custom_operators;
  std::vector<OutsideNode> left_outside;
  std::set<std::string> may_lose_nan;  ///< Operators inside its delegates.
};

/// Every size must have an upper bound, and the method's states must be the pool's.
EmittedMethod emit(const Method& method, DataPool& data, Delegator* delegator = nullptr);

}  // namespace taper::emit
