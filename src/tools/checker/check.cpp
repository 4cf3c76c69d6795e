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
#include "tools/checker/diagnosis.h"
#include "tools/checker/half_interface.h"

namespace taper::checker {
namespace {

const Node* find_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  for (const Node& node : graph.nodes) {
    if (test(node)) return &node;
    for (const prim::Body& body : node.op.bodies()) {
      if (const Node* found = find_node(*body, test)) return found;
    }
  }
  return nullptr;
}

bool has_state(const Program& program) {
  std::vector<Method> methods = program.model().methods;
  return !settle_states(methods).empty();
}

void check_inputs(const Method& method, const Call& call) {
  Bindings sizes;
  InputChecker(method, sizes).check(call.views());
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

std::string remark_on(std::span<const Node> ties) {
  if (ties.empty()) return "ties were resolved otherwise";
  const Node& first = ties.front();
  std::string place(first.op.name());
  if (!first.origins.empty()) place = first.origins[0]->op;
  if (!first.origins.empty() && !first.origins[0]->file.empty())
    place += fmt::format(
        " ({})", to_string(Origin{.file = first.origins[0]->file, .line = first.origins[0]->line}));
  if (ties.size() > 1) place += fmt::format(" and {} more", ties.size() - 1);
  return "ties were resolved otherwise, at " + place;
}

/// What is wrong with the outputs of one call.
struct Comparison {
  double error = 0;
  std::string complaint = {};  ///< Of the first that is wrong.
  /// Only the nodes can tell: for an output near zero, or integers chosen by noisy floats.
  bool may_be_rounding = true;

  bool is_wrong() const { return !complaint.empty(); }
};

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
    const bool source_has_state = has_state(source_);
    has_state_ = source_has_state || (options_.source && has_state(program_));
    const bool makes_up_calls = options_.makes_up_calls && has_reference;
    std::vector<Trial> trials =
        makes_up_calls ? plan_trials(std::move(given), stored, source, source_has_state)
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
    Tolerances& tolerances = subject_.tolerances;
    tolerances = options_.tolerance
                     ? Tolerances{{*options_.tolerance}, *options_.tolerance}
                     : default_tolerances(stored, options_.source ? &source : nullptr,
                                          options_.session.precision);
    if (!options_.source && !has_given_outputs_) tolerances.loss.reset();
    report_.allows_for_quantizing = tolerances.loss.has_value();
    report_.tolerance = subject_.tolerance();
    // What quantizing costs would hide a fault of the device.
    if (tolerances.loss && !program_.model().has_opaque_parts &&
        options_.session.device != "reference")
      report_.device_tolerance = tolerances.rounding;
  }

  /// Most checks never need it, and opening a tracer prepares the method once more.
  const Subject& subject() {
    if (subject_.open_engines) return subject_;
    subject_.open_engines = open_engines_;
    const SessionOptions of_program = for_method(options_.session, program_, method_);
    SessionOptions of_source = for_method(options_.session, source_, source_method_);
    const bool has_payload = program_.model().has_opaque_parts;
    if (!has_payload) subject_.program = std::make_unique<Tracer>(program_, of_program);
    if (options_.source && reference_)
      subject_.source = std::make_unique<Tracer>(source_, of_source);
    for (const bool watches_quantizing : {false, true})
      subject_.witnesses.push_back({program_, of_program, open_engines_, watches_quantizing});
    if (has_payload && subject_.source) {
      // A payload cannot be watched, but OpenVINO rounds the source much as it does the payload.
      of_source = with_defaults(of_source, source_.model());
      of_source.device = "openvino";
      subject_.witnesses.push_back({source_, of_source, engine_factory(source_, of_source), false});
    }
    return subject_;
  }

  /// `own` are the program's outputs on the reference engine, if the device is held to those too.
  Comparison compare(const Outputs& outputs, const Outputs& expected, const Outputs& own) const {
    Comparison result;
    const auto hold_to = [&](const Outputs& wanted, Tolerance tolerance, std::string_view place) {
      for (size_t k = 0; k < wanted.size(); ++k) {
        const Difference found = difference(outputs[k], wanted[k], tolerance);
        result.error = std::max(result.error, found.error);
        if (found.wrong == 0) continue;
        const bool is_choice =
            tolerance.is_by_norm && !has_given_outputs_ &&
            describe(outputs[k]) == describe(wanted[k]) &&
            (is_integer(outputs[k].dtype()) || outputs[k].dtype() == DType::Bool);
        result.may_be_rounding &= is_choice || found.absolute <= near_zero();
        if (!result.is_wrong())
          result.complaint = fmt::format("{}output{}: {}", place, k, found.text);
      }
    };
    hold_to(expected, report_.tolerance, "");
    hold_to(own, subject_.tolerances.rounding, "against itself, ");
    return result;
  }

  double near_zero() const { return subject_.tolerances.kernel / 100; }

  /// Gives each call its expected outputs, and drops those from the first that the model refuses.
  std::string complete(Trial& trial) {
    if (!reference_) return "";
    reference_->reset();
    for (Call& call : trial.calls) {
      try {
        if (call.is_made_up) check_inputs(program_.model().methods[method_], call);
        if (!call.expected) reference_->run(call.views(), call.expected.emplace());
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
    device_.reset();
    if (own_reference_) own_reference_->reset();
    for (size_t k = 0; k < trial.calls.size() && !outcome.is_wrong; ++k) {
      const Call& call = trial.calls[k];
      const std::optional<std::string> failure = call_device(call, outputs, timed);
      // Without state, the calls before it do not matter, and their traces would take memory.
      const size_t first = has_state_ ? 0 : k;
      const auto diagnosis = [&] {
        return Diagnosis(subject(), std::span(trial.calls).subspan(first, k + 1 - first),
                         std::span(outputs).subspan(first), has_given_outputs_ && !call.is_made_up);
      };
      if (failure) {
        explain_failure(*failure, diagnosis(), outcome);
      } else {
        ++outcome.calls;
        const Comparison found =
            compare(outputs[k], call.expected.value_or(Outputs()),
                    own_reference_ ? own_reference_->run(call.views()) : Outputs());
        if (found.is_wrong()) {
          explain_difference(outputs[k], diagnosis(), outcome);
        } else {
          outcome.error = std::max(outcome.error, found.error);
        }
      }
      for (Fault& fault : report_.faults) fault.call += first;
      if (outcome.is_wrong && trial.calls.size() > 1)
        outcome.remark.insert(0, fmt::format("call {}, ", k));
    }

    const bool is_first = report_.outcomes.empty();
    if ((outcome.is_wrong || is_first) && !timed.empty())
      report_.recording.passes = {std::move(timed)};
    if (!outcome.is_wrong && is_first && options_.measures_nodes && !report_.is_opaque) {
      report_.own_errors =
          Diagnosis(subject(), trial.calls, outputs, has_given_outputs_).own_errors();
    }
    if (options_.on_outcome) options_.on_outcome(outcome);
    report_.outcomes.push_back(std::move(outcome));
    return report_.is_right();
  }

  /// Returns why the call failed, if it did. Otherwise it appends the outputs.
  std::optional<std::string> call_device(const Call& call, std::vector<Outputs>& outputs,
                                         std::vector<TimedCall>& timed) try {
    TimedCall time{Clock::now(), {}, {}};
    Outputs made;
    device_.impl().run(method_, call.views(), made,
                       options_.measures_nodes ? &time.events : nullptr);
    time.duration = Clock::now() - time.start;
    timed.push_back(std::move(time));
    outputs.push_back(std::move(made));
    return std::nullopt;
  } catch (const Error& error) {
    if (!is_failure_of_call(error)) throw;
    return error.message() + (error.location().empty() ? "" : ", at " + error.location());
  }

  void explain_failure(const std::string& failure, Diagnosis diagnosis, Outcome& outcome) {
    outcome.is_wrong = report_.has_failed_call = true;
    outcome.remark = "the program fails: " + failure;
    report_.own_errors.clear();
    if (report_.is_opaque) return;
    if (std::optional<Fault> fault = diagnosis.find_failure())
      report_.faults.push_back(std::move(*fault));
  }

  /// `outputs` are those of the diagnosis's last call. Ties or rounding may excuse them.
  void explain_difference(const Outputs& outputs, Diagnosis diagnosis, Outcome& outcome) {
    const Comparison found = compare(outputs, diagnosis.expected().back(),
                                     own_reference_ ? diagnosis.own_results().back() : Outputs());
    outcome.error = std::max(outcome.error, found.error);
    if (!found.is_wrong()) {
      outcome.has_ties = true;
      outcome.remark = remark_on(diagnosis.ties());
      return;
    }
    if (!report_.is_opaque) {
      std::vector<Fault> faults = diagnosis.find_faults();
      const auto is_rounding = [](const Fault& fault) { return fault.kind == Fault::Rounding; };
      if (found.may_be_rounding && std::ranges::all_of(faults, is_rounding)) {
        outcome.remark =
            std::isinf(found.error)
                ? "some integers differ, but no node is wrong"
                : fmt::format(
                      "an output near zero is off by less than {:.1g}, and no node is wrong",
                      near_zero());
        return;
      }
      report_.defies_expectation =
          (faults.empty() || faults[0].kind != Fault::Program) && diagnosis.defies_expectation();
      if (report_.defies_expectation) report_.closest_tie = diagnosis.closest_tie();
      report_.faults = std::move(faults);
      if (options_.measures_nodes) report_.own_errors = diagnosis.own_errors();
    }
    outcome.is_wrong = true;
    outcome.remark = found.complaint;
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
  /// It has only its tolerances until `subject` is called.
  Subject subject_{};
  bool has_given_outputs_ = false;
  bool has_state_ = false;
};

}  // namespace

Report check(const Program& program, Trial given, const Options& options) {
  return Checker(program, options).run(std::move(given));
}

}  // namespace taper::checker
