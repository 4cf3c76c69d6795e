// Nodes whose result jumps as a float operand moves, so that rounding can change it by any amount.
#pragma once

#include <functional>
#include <vector>

#include "tools/checker/trace.h"

namespace taper::checker {

/// Such as a sort, a comparison, a floor or a cast to integers, of floats that are not constant.
bool is_decision(const Graph& graph, NodeId id);
bool is_decision(const Trace& trace, StepId step);

/// Whether all right engines decide alike on the same operands, as they may not if it divides
/// first.
bool is_exact_decision(const Primitive& op);

/// Another way to resolve one tie of a decision.
struct Flip {
  struct Edit {
    int64_t element;
    double from;
    double to;
  };
  StepId step;
  /// How far an operand would have to move, over its largest magnitude.
  double margin;
  std::vector<Edit> edits;

  /// Nothing if the result no longer has the elements that it replaces.
  std::optional<Tensor> applied_to(const Tensor& result) const;
};

/// Whether it is known how a decision was made, so that it has no flips.
using IsSettled = std::function<bool(const Trace& trace, StepId step)>;

/// The flips that rounding of up to `margin` could cause, the closest ties first. Inputs, values
/// that were only moved, and zeros, such as a ReLU leaves, are exact and so cause none.
std::vector<Flip> find_flips(const Trace& trace, double margin, const IsSettled& is_settled = {});

}  // namespace taper::checker
