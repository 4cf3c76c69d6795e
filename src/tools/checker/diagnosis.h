// Why a device's outputs are not those that were expected.
#pragma once

#include <optional>
#include <vector>

#include "tools/checker/fault.h"
#include "tools/checker/own_errors.h"
#include "tools/checker/witness.h"

namespace taper::checker {

/// What all the diagnoses of one method share.
struct Subject {
  /// Null if the program has a payload, which the reference engine cannot run.
  std::unique_ptr<Tracer> program;
  /// Null if there is none, or it has such a payload.
  std::unique_ptr<Tracer> source;
  std::vector<Witness> witnesses;
  EngineFactory open_engines;
  Tolerances tolerances;

  /// Against the source, or the outputs that were given.
  Tolerance tolerance() const {
    return tolerances.loss ? tolerances.loss->outputs : tolerances.rounding;
  }
};

/// Looks into successive calls from reset state, all of which have expected outputs. It makes each
/// trace when that is first needed.
class Diagnosis {
 public:
  /// `outputs` are the device's, for the calls that did not fail. `are_given` says that the
  /// expected ones are not from the reference engine.
  Diagnosis(const Subject& subject, std::span<const Call> calls, std::span<const Outputs> outputs,
            bool are_given);

  /// What would have been expected, had ties been resolved as the device resolved them.
  const std::vector<Outputs>& expected();
  /// The same for the program itself on the reference engine.
  const std::vector<Outputs>& own_results() { return stored_replay().results; }
  /// The decisions at which those two have resolved a tie otherwise so far, each once.
  const std::vector<Node>& ties() const { return ties_; }
  /// The decision with the closest tie, if there is one and the expected outputs were given.
  std::optional<Node> closest_tie();

  // The rest is for a program that is not opaque.

  /// At most one of the program, and then one of the device.
  std::vector<Fault> find_faults();
  /// Whether the program does not give the expected outputs on the reference engine either.
  bool defies_expectation() { return !agree(own_results(), expected(), subject_.tolerance()); }
  /// For when the last call failed.
  std::optional<Fault> find_failure();
  std::vector<OwnError> own_errors();

 private:
  Tracer& oracle() const { return subject_.source ? *subject_.source : *subject_.program; }
  const Trace& stored_trace();
  const Trace& oracle_trace();
  const Trace& stored_replay();
  /// Returns whether there are any.
  bool note_ties(const Trace& replay);
  LoneNodes& device();
  std::optional<Fault> find_program_fault(double limit);

  const Subject& subject_;
  std::span<const Call> calls_;
  std::span<const Outputs> outputs_;
  bool are_given_;
  std::optional<Trace> stored_trace_;
  std::optional<Trace> source_trace_;
  std::optional<Trace> stored_replay_;
  std::optional<std::vector<Outputs>> expected_;
  std::optional<LoneNodes> device_;
  std::vector<Node> ties_;
};

}  // namespace taper::checker
