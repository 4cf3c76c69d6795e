// Measures what quantizing does to a model's outputs.
#pragma once

#include <limits>

#include "quantize/samples.h"

namespace taper {

/// As the fields of `QuantizationReport`.
struct Deviation {
  std::optional<double> error = {};
  std::optional<double> agreement = {};
  /// The error over the outputs' spread, not their norm, of which a classifier's scores may have
  /// most in a common offset.
  double error_of_spread = 0;

  /// What the worst output had in all calls: numbers, and rows of scores or integers.
  int64_t numbers = 0;
  int64_t choices = 0;
  /// Whether an output had another shape in some call, which leaves it out of the figures.
  bool has_reshaped_output = false;
  std::map<size_t, double> method_errors = {};

  /// What to compare two models by, also if they give only integers.
  double badness() const { return error.value_or(1 - agreement.value_or(1)); }
  /// What to hold against a limit.
  double bound() const {
    return has_reshaped_output ? std::numeric_limits<double>::infinity() : badness();
  }
  std::optional<double> error_of(size_t method) const {
    const auto found = method_errors.find(method);
    return found != method_errors.end() ? std::optional(found->second) : std::nullopt;
  }
};

/// Calls, and what the exact model gives for them.
class Trials {
 public:
  /// The samples that are held back, while the others are run only for the state that they leave.
  /// A method without samples gets its example inputs, if it gives the same for them each time.
  Trials(const std::vector<Method>& exact, const Samples& samples);

  std::set<size_t> methods() const;
  int64_t scored_calls(size_t method) const;
  /// `make` gives each method that it needs. It scores at most `most_calls`
  /// calls of each.
  Deviation measure(const std::function<Method(size_t method)>& make,
                    int64_t most_calls = INT64_MAX) const;

 private:
  struct Call {
    Sample sample;
    std::optional<std::vector<Tensor>> wanted = {};
  };

  static std::vector<Call> example_calls(const Method& method);
  static std::vector<Call> sample_calls(const Method& method, const Samples& samples);

  std::map<size_t, std::vector<Call>> calls_;  ///< By method.
};

}  // namespace taper
