// Measures what quantizing does to a model's outputs.
#pragma once

#include "quantize/samples.h"

namespace taper {

/// As the fields of `QuantizationReport`.
struct Deviation {
  std::optional<double> error = {};
  std::optional<double> agreement = {};
  /// The error over the outputs' spread, not their norm, of which a classifier's scores may have
  /// most in a common offset.
  double error_of_spread = 0;

  /// What to compare two models by, also if they give only integers.
  double badness() const { return error.value_or(1 - agreement.value_or(1)); }
};

/// Calls, and what the exact model gives for them.
class Trials {
 public:
  Trials() = default;
  /// The example inputs of each method that takes them, and gives the same for them each time.
  explicit Trials(const std::vector<Method>& exact);
  /// The samples that are held back. The others are run only for the state that they leave.
  Trials(const std::vector<Method>& exact, const Samples& samples);

  int64_t scored_calls() const;
  /// `make` gives each method that it needs. It scores at most `most_calls`
  /// calls of each.
  Deviation measure(const std::function<Method(size_t method)>& make,
                    int64_t most_calls = INT64_MAX) const;

 private:
  struct Call {
    Sample sample;
    std::optional<std::vector<Tensor>> wanted = {};
  };

  std::map<size_t, std::vector<Call>> calls_;  ///< By method.
};

}  // namespace taper
