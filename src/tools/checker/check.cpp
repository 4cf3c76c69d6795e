#include "tools/checker/check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/check.h"
#include "base/elements.h"
#include "base/encodings.h"
#include "graph/custom_call.h"
#include "passes/states.h"
#include "runtime/input_check.h"
#include "runtime/session.h"
#include "tools/checker/device_fault.h"
#include "tools/checker/half_interface.h"
#include "tools/checker/program_fault.h"
#include "tools/checker/tolerance.h"

namespace taper::checker {
namespace {

using Outputs = std::vector<Tensor>;

const Node* find_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  for (const Node& node : graph.nodes) {
    if (test(node)) return &node;
    for (const prim::Body& body : node.op.bodies()) {
      if (const Node* found = find_node(*body, test)) return found;
    }
  }
  return nullptr;
}

std::vector<TensorView> views_of(const Call& call) {
  return {call.inputs.begin(), call.inputs.end()};
}

bool has_state(const Program& program) {
  std::vector<Method> methods = program.model().methods;
  return !settle_states(methods).empty();
}

void check_inputs(const Method& method, const Call& call) {
  Bindings sizes;
  InputChecker(method, sizes).check(views_of(call));
}

void require_comparable(const Method& program, const Method& source, const Trial& given) {
  for (const Method* method : {&program, &source}) {
    if (const Node* node =
            find_node(method->graph, [](const Node& each) { return each.op.is<prim::Random>(); })) {
      throw Error(ErrorKind::Unsupported,
                  "the model draws random numbers, so no two runs can be compared",
                  location_of(node->origins),
                  "call eval() before exporting, or pass the noise as an input");
    }
  }
  if (program.interface.parameters.size() != source.interface.parameters.size() ||
      program.output_count() != source.output_count()) {
    fail(ErrorKind::InvalidArgument,
         "the program is not from this source: it has {} inputs and {} outputs, and the source {} "
         "and {}",
         program.interface.parameters.size(), program.output_count(),
         source.interface.parameters.size(), source.output_count());
  }
  for (const Call& call : given.calls) {
    check_inputs(program, call);
    try {
      check_inputs(source, call);
    } catch (const Error& error) {
      throw with_context(error, "the source takes other inputs than the program");
    }
    if (call.expected && std::ssize(*call.expected) != program.output_count()) {
      fail(ErrorKind::InvalidArgument, "{} outputs are expected, but '{}' has {}",
           call.expected->size(), program.name, program.output_count());
    }
  }
}

bool agree(const Trace& trace, std::span<const Outputs> outputs, Tolerance tolerance) {
  for (size_t call = 0; call < trace.outputs.size(); ++call) {
    for (size_t k = 0; const StepId step : trace.outputs[call]) {
      if (difference(view_encoding(outputs[call][k++]), trace.steps[step].value, tolerance).wrong >
          0)
        return false;
    }
  }
  return true;
}

SessionOptions for_method(SessionOptions options, const Program& program, size_t method) {
  options.method = program.methods()[method].name;
  return options;
}

Session on_reference(const Program& program, size_t method, const SessionOptions& options) {
  SessionOptions plain = for_method(options, program, method);
  plain.device = "reference";
  plain.precision = Precision::Float32;
  return Session(program, plain);
}

class Checker {
 public:
  Checker(const Program& program, const Options& options)
      : program_(program),
        source_(options.source.value_or(program)),
        options_(options),
        method_(find_method(program, options.method)),
        source_method_(source_.methods().size() == 1
                           ? 0
                           : find_method(source_, program.methods()[method_].name)),
        open_engines_(options.open_engines ? options.open_engines
                                           : engine_factory(program, options.session)),
        device_(std::make_unique<Session::Impl>(
            program, for_method(options.session, program, method_), open_engines_)) {}

  Report run(Trial given) && {
    const Method& stored = program_.model().methods[method_];
    source_ = with_interface_of(stored, source_, source_method_);
    round_to_interface(stored, given);
    const Method& source = source_.model().methods[source_method_];
    require_comparable(stored, source, given);
    has_given_outputs_ = given.calls[0].expected.has_value();
    choose_tolerances(stored, source);
    report_.is_opaque = program_.model().has_opaque_parts || has_custom_calls(stored.graph) ||
                        has_custom_calls(source.graph);
    report_.recording.load_duration = Clock::now() - report_.recording.load_start;

    // The reference engine cannot run a payload, and so cannot answer calls that are made up.
    const bool has_reference = !source_.model().has_opaque_parts;
    if (!has_reference && !has_given_outputs_) {
      throw Error(ErrorKind::InvalidArgument, "an OpenVINO payload would be compared with itself",
                  "", "add --against with the .pt2 that it was made from, or --expect");
    }
    if (has_reference) reference_ = on_reference(source_, source_method_, options_.session);
    if (report_.device_tolerance)
      own_reference_ = on_reference(program_, method_, options_.session);
    const bool makes_up_calls = options_.makes_up_calls && has_reference;
    std::vector<Trial> trials =
        makes_up_calls ? plan_trials(std::move(given), stored, source, has_state(source_))
                       : std::vector{std::move(given)};
    for (Trial& trial : trials) {
      if (!passes(trial)) return std::move(report_);
    }
    // What the calls since have left behind must not matter.
    trials[0].name += ", again";
    if (makes_up_calls) passes(trials[0]);
    return std::move(report_);
  }

 private:
  void choose_tolerances(const Method& stored, const Method& source) {
    tolerances_ = options_.tolerance
                      ? Tolerances{{*options_.tolerance}, *options_.tolerance}
                      : default_tolerances(stored, options_.source ? &source : nullptr,
                                           options_.session.precision);
    if (!options_.source && !has_given_outputs_) tolerances_.loss.reset();
    report_.allows_for_quantizing = tolerances_.loss.has_value();
    report_.tolerance = tolerances_.loss ? tolerances_.loss->outputs : tolerances_.rounding;
    // What quantizing costs would hide a fault of the device.
    if (tolerances_.loss && !program_.model().has_opaque_parts &&
        options_.session.device != "reference")
      report_.device_tolerance = tolerances_.rounding;
  }

  /// Notes the outputs that are wrong. Returns whether those may be so by rounding alone, which
  /// only their nodes can tell: an output near zero, or integers that were chosen by noisy floats.
  bool compare(const Outputs& outputs, const Outputs& expected, Tolerance tolerance,
               std::string_view place, Outcome& outcome) const {
    bool may_be_rounding = true;
    for (size_t k = 0; k < expected.size(); ++k) {
      const Difference found = difference(outputs[k], expected[k], tolerance);
      outcome.error = std::max(outcome.error, found.error);
      if (found.wrong == 0) continue;
      const bool is_choice = tolerance.is_by_norm && !has_given_outputs_ &&
                             describe(outputs[k]) == describe(expected[k]) &&
                             (is_integer(outputs[k].dtype()) || outputs[k].dtype() == DType::Bool);
      may_be_rounding &= is_choice || found.absolute <= tolerances_.kernel / 100;
      if (!std::exchange(outcome.is_wrong, true))
        outcome.remark = fmt::format("{}output{}: {}", place, k, found.text);
    }
    return may_be_rounding;
  }

  /// Gives each call its expected outputs, and drops those from the first that the model refuses.
  std::string complete(Trial& trial) {
    if (!reference_) return "";
    reference_->reset();
    for (Call& call : trial.calls) {
      try {
        if (call.is_made_up) check_inputs(program_.model().methods[method_], call);
        if (!call.expected) reference_->run(views_of(call), call.expected.emplace());
      } catch (const Error& error) {
        if (!call.is_made_up || error.kind() != ErrorKind::InvalidArgument) throw;
        trial.calls.resize(&call - trial.calls.data());
        return error.message();
      }
    }
    return "";
  }

  bool passes(Trial& trial) {
    Outcome outcome{.trial = trial.name, .remark = complete(trial)};
    std::vector<Outputs> outputs;
    std::vector<TimedCall> timed;
    bool may_be_rounding = true;
    device_.reset();
    if (own_reference_) own_reference_->reset();
    for (const Call& call : trial.calls) {
      const std::string place =
          trial.calls.size() > 1 ? fmt::format("call {}, ", outputs.size()) : "";
      try {
        TimedCall& time = timed.emplace_back(TimedCall{Clock::now(), {}, {}});
        device_.impl().run(method_, views_of(call), outputs.emplace_back(),
                           options_.measures_nodes ? &time.events : nullptr);
        time.duration = Clock::now() - time.start;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::InvalidArgument) throw;
        outcome.remark = fmt::format("{}the program fails: {}{}", place, error.message(),
                                     error.location().empty() ? "" : ", at " + error.location());
        outcome.is_wrong = true;
        return conclude(std::move(outcome));
      }
      ++outcome.calls;
      may_be_rounding &= compare(outputs.back(), call.expected.value_or(Outputs()),
                                 report_.tolerance, place, outcome);
      if (own_reference_) {
        may_be_rounding &= compare(outputs.back(), own_reference_->run(views_of(call)),
                                   tolerances_.rounding, place + "against itself, ", outcome);
      }
      if (outcome.is_wrong && !may_be_rounding) break;
    }

    if (outcome.is_wrong || (options_.measures_nodes && report_.outcomes.empty())) {
      report_.recording.passes = {std::move(timed)};
      diagnose(std::span(trial.calls).first(outputs.size()), outputs, outcome.is_wrong);
    }
    const auto is_rounding = [](const Fault& fault) { return fault.kind == Fault::Rounding; };
    if (outcome.is_wrong && may_be_rounding && !report_.is_opaque &&
        std::ranges::all_of(report_.faults, is_rounding)) {
      report_.faults.clear();
      report_.defies_expectation = false;
      outcome.is_wrong = false;
      outcome.remark =
          std::isinf(outcome.error)
              ? "some integers differ, but no node is wrong"
              : fmt::format("an output near zero is off by less than {:.1g}, and no node is wrong",
                            tolerances_.kernel / 100);
    }
    return conclude(std::move(outcome));
  }

  bool conclude(Outcome outcome) {
    if (options_.on_outcome) options_.on_outcome(outcome);
    report_.outcomes.push_back(std::move(outcome));
    return report_.is_right();
  }

  void diagnose(std::span<const Call> calls, std::span<const Outputs> outputs, bool is_wrong) {
    if (report_.is_opaque) return;
    report_.own_errors.clear();
    std::vector<OwnError>* all = options_.measures_nodes ? &report_.own_errors : nullptr;
    const Trace stored = trace(program_, method_, calls);
    std::vector<Outputs> expected;
    expected.reserve(calls.size());
    for (const Call& call : calls) expected.push_back(call.expected.value_or(Outputs()));

    // The two may each be within the tolerance, and not together.
    if (is_wrong && !agree(stored, expected, report_.tolerance.halved())) {
      // A fault within the tolerance is replaced away with the rounding, though later nodes magnify
      // it. But in a quantized program, a stricter search would only find the quantizing.
      const double own = tolerances_.kernel;
      const std::vector<double> limits = tolerances_.loss ? std::vector{tolerances_.loss->layer}
                                                          : std::vector{own, own / 10, own / 100};
      std::optional<Fault> fault;
      if (options_.source)
        fault = find_departure(program_, method_, calls, trace(source_, source_method_, calls),
                               limits, all);
      report_.defies_expectation = !fault && !agree(stored, expected, report_.tolerance);
      add_fault(std::move(fault), limits[0]);
    }
    const bool strays = is_wrong && !agree(stored, outputs, tolerances_.rounding.halved());
    if (!strays && all == nullptr) return;
    const Engines engines = open_engines_();
    std::optional<Fault> fault = find_wrong_kernel(stored, engines, tolerances_.kernel, all);
    if (strays && !fault)
      fault = find_wrong_in_context(stored, engines, tolerances_.rounding.limit);
    if (strays) add_fault(std::move(fault), tolerances_.kernel);
  }

  void add_fault(std::optional<Fault> fault, double tolerance) {
    if (!fault) return;
    fault->tolerance = tolerance;
    report_.faults.push_back(std::move(*fault));
  }

  Report report_{.recording = {.load_start = Clock::now()}};
  const Program& program_;
  Program source_;
  const Options& options_;
  const size_t method_;
  const size_t source_method_;
  const EngineFactory open_engines_;
  Session device_;
  std::optional<Session> reference_;
  /// Runs the program itself, if there is a `Report::device_tolerance`.
  std::optional<Session> own_reference_;
  Tolerances tolerances_{};
  bool has_given_outputs_ = false;
};

}  // namespace

Report check(const Program& program, Trial given, const Options& options) {
  return Checker(program, options).run(std::move(given));
}

}  // namespace taper::checker
