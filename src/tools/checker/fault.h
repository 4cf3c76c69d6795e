#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "tools/checker/difference.h"
#include "tools/checker/trace.h"

namespace taper::checker {

/// A few nodes that give a wrong result from right inputs.
struct Reproducer {
  Graph graph;
  std::vector<Tensor> inputs;
  Tensor expected;
};

/// The first node that goes wrong.
struct Fault {
  enum Kind : uint8_t {
    Program,   ///< It does not say what the source says.
    Device,    ///< It does not compute what the program says.
    Rounding,  ///< It is right, but magnifies the small errors that it inherits.
    Failure,   ///< It fails on the reference engine too, as on an index out of range.
  } kind;
  size_t call;
  /// In the source, where there is one.
  Origins origins;
  /// In the program: the node itself, or else the nearest one that shows the fault.
  Origins stored_origins;
  std::string primitive;
  std::string engine = {};
  Difference difference = {};
  /// The error of its operands, or for right operands the largest own error of any node before it.
  double error_before = 0;
  /// What else was found, a sentence each.
  std::vector<std::string> details = {};
  std::optional<Reproducer> reproducer = {};
  /// What the node was held to.
  double tolerance = 0;
  /// Any call that was folded into it, such as a batch norm, would explain it as well as the first.
  bool shares_blame = false;
};

/// Whether an error makes a call wrong, rather than keeps it from being checked.
inline bool is_failure_of_call(const Error& error) {
  return error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::Device;
}

/// The members of a block run's graph, of which the last is to give `expected` from the trace's
/// values.
inline Reproducer reproducer_of(const Trace& trace, const BlockRun& block_run,
                                const std::vector<NodeId>& members, Tensor expected) {
  std::vector<NodeId> inputs;
  Graph graph = extract(*block_run.graph, members, {members.back()}, inputs);
  return {std::move(graph), trace.values_of(block_run, inputs), std::move(expected)};
}

}  // namespace taper::checker
