// The calls that a check makes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"

namespace taper::checker {

using Outputs = std::vector<Tensor>;

struct Call {
  std::vector<Tensor> inputs;
  /// If it is absent, the reference engine says.
  std::optional<Outputs> expected = {};
  /// The check made it up, so the model is free to refuse it.
  bool is_made_up = false;

  std::vector<TensorView> views() const { return {inputs.begin(), inputs.end()}; }
};

/// Successive calls, from reset state.
struct Trial {
  std::string name;
  std::vector<Call> calls;
};

/// The given trial, and then variations of its first call: at the ends of each range that both
/// methods take, and with other values. Without a bound, the upper end is a little over twice the
/// call's own size. With state, each has enough calls for it to be written, read and written over.
std::vector<Trial> plan_trials(Trial given, const Method& program, const Method& source,
                               bool has_state);

}  // namespace taper::checker
