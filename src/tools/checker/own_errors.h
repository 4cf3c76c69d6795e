// The error that each node adds to right operands, by which a graph is colored.
#pragma once

#include <vector>

#include "tools/checker/excerpt.h"
#include "tools/checker/tolerance.h"

namespace taper::checker {

struct OwnError {
  Origins stored_origins;
  double error;
};

/// A trace of a program in which each value that its source has too is the source's. In a program
/// that was quantized since, that includes the results of layers that are far too coarse.
Trace with_values_of(const Trace& source, Tracer& program, std::span<const Call> calls,
                     const Tolerances& tolerances);

/// Runs each node alone on the device, from the trace's operands, and holds it against the trace's
/// value.
std::vector<OwnError> measure_nodes(const Trace& trace, LoneNodes& device, bool in_norm);

}  // namespace taper::checker
