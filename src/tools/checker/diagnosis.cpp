#include "tools/checker/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "tools/checker/decisions.h"
#include "tools/checker/device_fault.h"
#include "tools/checker/program_fault.h"
#include "tools/checker/ties.h"

namespace taper::checker {

Diagnosis::Diagnosis(const Subject& subject, std::span<const Call> calls,
                     std::span<const Outputs> outputs, bool are_given)
    : subject_(subject), calls_(calls), outputs_(outputs), are_given_(are_given) {}

const Trace& Diagnosis::stored_trace() {
  if (!stored_trace_) stored_trace_ = subject_.program->run(calls_);
  return *stored_trace_;
}

const Trace& Diagnosis::oracle_trace() {
  if (!subject_.source) return stored_trace();
  if (!source_trace_) source_trace_ = subject_.source->run(calls_);
  return *source_trace_;
}

const Trace& Diagnosis::stored_replay() {
  if (stored_replay_) return *stored_replay_;
  stored_replay_ = resolve_ties(*subject_.program, calls_, stored_trace(), outputs_,
                                subject_.tolerances.rounding, subject_.witnesses);
  note_ties(*stored_replay_);
  return *stored_replay_;
}

LoneNodes& Diagnosis::device() {
  return device_ ? *device_ : device_.emplace(subject_.open_engines());
}

bool Diagnosis::note_ties(const Trace& replay) {
  const std::vector<StepId> steps = resolved_otherwise(replay, subject_.tolerances.rounding);
  for (const StepId step : steps) {
    const Node& node = replay.node_of(step);
    const auto is_same = [&](const Node& known) {
      return location_of(known.origins) == location_of(node.origins);
    };
    if (std::ranges::none_of(ties_, is_same)) ties_.push_back(node);
  }
  return !steps.empty();
}

const std::vector<Outputs>& Diagnosis::expected() {
  if (expected_) return *expected_;
  std::vector<Outputs>& expected = expected_.emplace();
  for (const Call& call : calls_) expected.push_back(call.expected.value());
  const Tolerance tolerance = subject_.tolerance();
  if ((!subject_.source && !subject_.program) || agree(outputs_, expected, tolerance))
    return expected;

  const Trace as_device = subject_.source ? resolve_ties(oracle(), calls_, oracle_trace(), outputs_,
                                                         tolerance, subject_.witnesses)
                                          : stored_replay();
  const bool has_ties = note_ties(as_device);
  if (are_given_) {
    // Whoever gave them resolved ties too. The two may each be within the tolerance of a replay,
    // and not of each other.
    const Trace as_given =
        resolve_ties(oracle(), calls_, oracle_trace(), expected, tolerance.halved());
    if (!agree(expected, as_given.results, tolerance.halved()) ||
        (!note_ties(as_given) && !has_ties))
      return expected;
  }
  expected = as_device.results;
  return expected;
}

std::optional<Node> Diagnosis::closest_tie() {
  if (!are_given_) return std::nullopt;
  const std::vector<Flip> flips = find_flips(oracle_trace(), subject_.tolerance().halved().limit);
  return flips.empty() ? std::nullopt : std::optional(oracle_trace().node_of(flips[0].step));
}

std::optional<Fault> Diagnosis::find_program_fault(double limit) {
  const auto search = [&](const std::vector<double>& limits) {
    return find_departure(*subject_.program, calls_, oracle_trace(), limits);
  };
  // A fault that fades to within the limit is replaced away with the rounding, though later nodes
  // may magnify it again.
  if (!subject_.tolerances.loss) return search({limit, limit / 10, limit / 100});
  if (std::optional<Fault> fault = search({limit})) return fault;
  // Here a stricter search also finds the quantizing, which is no fault.
  std::optional<Fault> fault = search({limit / 3, limit / 10});
  const bool is_fault =
      fault && fault->difference.error > limit && std::isfinite(fault->difference.error);
  return is_fault ? fault : std::nullopt;
}

std::vector<Fault> Diagnosis::find_faults() {
  const Tolerances& tolerances = subject_.tolerances;
  std::vector<Fault> faults;
  const auto add = [&](std::optional<Fault> fault, double tolerance) {
    if (fault) faults.emplace_back(std::move(*fault)).tolerance = tolerance;
  };
  // The two may each be within the tolerance, and not together.
  if (subject_.source && !agree(own_results(), expected(), subject_.tolerance().halved())) {
    const double limit = tolerances.loss ? tolerances.loss->layer : tolerances.kernel;
    add(find_program_fault(limit), limit);
  }
  if (!agree(outputs_, own_results(), tolerances.rounding.halved())) {
    std::optional<Fault> fault = find_wrong_kernel(stored_replay(), device(), tolerances.kernel);
    if (!fault)
      fault = find_wrong_in_context(stored_replay(), device().engines(), tolerances.rounding.limit);
    add(std::move(fault), tolerances.kernel);
  }
  return faults;
}

std::optional<Fault> Diagnosis::find_failure() {
  try {
    stored_trace();
  } catch (const Error& error) {
    if (!is_failure_of_call(error)) throw;
    const std::optional<Node>& node = subject_.program->failed_node();
    if (!node) return std::nullopt;
    return Fault{.kind = Fault::Failure,
                 .call = calls_.size() - 1,
                 .origins = node->origins,
                 .stored_origins = node->origins,
                 .primitive = std::string(node->op.name()),
                 .difference = {INFINITY, INFINITY, 1, error.message()}};
  }
  std::optional<Fault> fault =
      find_wrong_kernel(stored_trace(), device(), subject_.tolerances.kernel);
  if (fault) fault->tolerance = subject_.tolerances.kernel;
  return fault;
}

std::vector<OwnError> Diagnosis::own_errors() {
  const Tolerances& tolerances = subject_.tolerances;
  if (!subject_.source)
    return measure_nodes(stored_trace(), device(), tolerances.rounding.is_by_norm);
  return measure_nodes(with_values_of(oracle_trace(), *subject_.program, calls_, tolerances),
                       device(), subject_.tolerance().is_by_norm);
}

}  // namespace taper::checker
