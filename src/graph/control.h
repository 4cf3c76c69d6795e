// Branches and loops, built from functions that may use any earlier value.
#pragma once

#include <functional>
#include <vector>

#include "graph/ops.h"

namespace taper {

/// Adds a `Result` of the node for each type.
Values results_of(Value control, const std::vector<TensorType>& types);

/// The results of `if_true` or of `if_false`, of which only one runs. The condition has one
/// element. Where their sizes differ, the result's size depends on data.
Values branch(Value condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false);

struct Iteration {
  Value goes_on;   ///< One bool.
  Values carried;  ///< Of the same types in every iteration.
};

/// Applies `step` to the carried values until `goes_on` is false, which it may be from the start.
/// If it `may_fold`, a loop over constants is run at once (graph/fold_loop.h).
Values loop(const Iteration& start, const std::function<Iteration(const Values&)>& step,
            bool may_fold = true);

struct ScanStep {
  Values carried;
  Values outputs;
};

/// Calls `step(carried, rows)` with row k of each sequence, for each k along their first axis.
/// Gives the last carried values, and each output stacked in the order of the rows.
ScanStep scan(const Values& initial, const Values& sequences,
              const std::function<ScanStep(const Values& carried, const Values& rows)>& step,
              bool backwards = false);

/// Adds a graph's nodes to a builder, with these values as its inputs, and returns its outputs.
/// Symbols take their bindings, as does any that is bound to what has become a constant.
/// Every type rule runs again, and may throw.
Values inline_graph(Builder& builder, const Graph& graph, const Values& inputs,
                    Bindings bindings = {});

/// The graph for these values of its symbols.
Graph specialize(const Graph& graph, const Bindings& bindings);

}  // namespace taper
