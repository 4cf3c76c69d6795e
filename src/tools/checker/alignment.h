#pragma once

#include <vector>

#include "tools/checker/value_index.h"

namespace taper::checker {

/// One trace of an alignment. Its vectors are by step.
struct Side {
  const Trace* trace;
  /// The step of the source that stands for its value, if both sides have that value.
  std::vector<StepId> shared;
  /// For a value that is not shared, and that leads to a wrong result through no shared one: how
  /// many computations in a row went astray up to it, where views are none. Otherwise -1.
  std::vector<int64_t> depth = {};
  /// It is not shared, but a computation that is has used it. It is probably just a different way.
  std::vector<bool> rejoins = {};

  bool is_astray(StepId step) const { return depth[step] >= 0; }
};

/// A trace of a program in which each value that its source has too was replaced by the source's.
class Alignment {
 public:
  Alignment(Tracer& stored, std::span<const Call> calls, const Trace& source_trace,
            const ValueIndex& index, double tolerance);
  Alignment(const Alignment&) = delete;
  Alignment& operator=(const Alignment&) = delete;

  Side program;
  Side source;
  /// By step of the program: how far a shared value was from the source's.
  std::vector<double> errors;
  /// The steps of the program and of the source that are one output, and differ.
  std::vector<std::pair<StepId, StepId>> wrong_outputs;

 private:
  Trace trace_;
};

}  // namespace taper::checker
