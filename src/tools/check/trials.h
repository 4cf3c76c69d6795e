// The calls that a check makes.
#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace taper::checker {

struct Call {
  std::vector<Tensor> inputs;
  /// If it is absent, the reference engine says.
  std::optional<std::vector<Tensor>> expected = {};
  /// The check made it up, so the model is free to refuse it.
  bool is_made_up = false;
};

/// Successive calls, from reset state.
struct Trial {
  std::string name;
  std::vector<Call> calls;
};

/// Repeats the last call until there are enough for a state to be written, read and written over.
void add_successive_calls(Trial& trial);

/// Variations of a call at the ends of each range that both methods take. Without a bound, the
/// upper end is a little over twice the call's own size.
std::vector<Trial> trials_at_ends(const Call& base, const Method& program, const Method& source);

}  // namespace taper::checker
