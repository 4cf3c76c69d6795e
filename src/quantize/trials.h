// Measures what quantizing does to a model's outputs.
#pragma once

#include "graph/model.h"
#include "taper/runtime.h"

namespace taper {

/// The inputs of each call.
using SampleCalls = std::vector<std::vector<Tensor>>;

/// As the fields of `QuantizationReport`.
struct Deviation {
  std::optional<double> error = {};
  std::optional<double> agreement = {};

  /// What to compare two models by, also if they give only integers.
  double badness() const { return error.value_or(1 - agreement.value_or(1)); }
};

/// A session on the CPU for one method, whose random numbers are the same each time.
Session open_trial_session(Method method);
std::vector<Tensor> run_sample(Session& session, const std::vector<Tensor>& inputs);

/// Calls, and what the exact model gives for them.
class Trials {
 public:
  /// The example inputs of each method that takes them, and gives the same for them each time.
  explicit Trials(const std::vector<Method>& exact);
  /// The samples that `is_scored` marks. The others are run only for the state that they leave.
  Trials(const std::vector<Method>& exact, size_t method, const SampleCalls& samples,
         const std::vector<bool>& is_scored);

  int64_t scored_calls() const;
  /// `make` gives each method that it needs. It scores at most `most_calls`
  /// calls of each.
  Deviation measure(const std::function<Method(size_t method)>& make,
                    int64_t most_calls = INT64_MAX) const;

 private:
  struct Call {
    std::vector<Tensor> inputs;
    std::optional<std::vector<Tensor>> wanted = {};
  };

  std::map<size_t, std::vector<Call>> calls_;  ///< By method.
};

}  // namespace taper
