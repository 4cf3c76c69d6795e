#include "cli/check_report.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/text/text.h"

namespace taper::cli {
namespace {

using checker::Fault;
using text::printable;

std::string_view verdict_of(const checker::Outcome& outcome) {
  if (outcome.is_wrong) return "wrong";
  return outcome.calls > 0 ? "ok" : "skipped";
}

std::string_view kind_of(const Fault& fault) {
  constexpr std::array kNames = {"program", "device", "rounding", "failure"};
  return kNames.at(fault.kind);
}

Origin first_of(const Origins& origins) { return origins.empty() ? Origin() : *origins[0]; }

std::string operator_of(const Fault& fault) {
  return fault.origins.empty() ? fault.primitive : fault.origins[0]->op;
}

std::string headline(const Fault& fault) {
  const std::string op = operator_of(fault);
  if (fault.kind == Fault::Program)
    return fmt::format("The program first departs from its source at {}", op);
  if (fault.kind == Fault::Device)
    return fmt::format("The {} engine first goes wrong at {}", fault.engine, op);
  if (fault.kind == Fault::Failure)
    return fmt::format("The program fails on the reference engine too, at {}", op);
  return fmt::format("No node is wrong, but {} magnifies the rounding before it", op);
}

std::string place_of(const Fault& fault, bool has_many_calls) {
  const Origin stored = first_of(fault.stored_origins);
  std::string place = "its " + fault.primitive;
  if (stored.instruction >= 0) place += fmt::format(", instruction {}", stored.instruction);
  if (stored.debug_handle >= 0)
    place += fmt::format(" (a delegate), debug handle {}", stored.debug_handle);
  return has_many_calls ? fmt::format("{}, call {}", place, fault.call) : place;
}

/// The other calls that were folded into the node, such as a batch norm. Any may be the one at
/// fault.
std::vector<std::string> folded_calls(const Fault& fault) {
  std::vector<std::string> calls;
  for (const auto& origin : fault.origins) {
    if (!origin->file.empty() && to_string(*origin) != location_of(fault.origins))
      calls.push_back(fmt::format("{} at {}", origin->op, to_string(*origin)));
  }
  return calls;
}

/// For outputs that the program does not give on the reference engine either.
std::string advice_on_expectation(const checker::Report& report, bool has_source) {
  if (!has_source) {
    return "The reference engine does not give the expected outputs either. To find where the "
           "program departs from its source, add --against SOURCE.pt2.";
  }
  if (report.allows_for_quantizing) {
    return "Each layer of the program is as near its source as quantizing allows, but their errors "
           "add up to more than the tolerance. These inputs may be unlike those that it was "
           "quantized for: pass others with -i.";
  }
  return "Each node of the program agrees with its source. Either rounding adds up to more than "
         "the tolerance, or the expected outputs are of other inputs or weights.";
}

/// What to make of a wrong result. It is empty only if a fault says it all.
std::string advice_on(const checker::Report& report, bool has_source) {
  if (report.is_right()) return "";
  if (report.is_opaque) {
    return "No node can be named, since an OpenVINO payload or a custom operator cannot be looked "
           "into. To find a layer that OpenVINO gets wrong, check the .pt2 with --device openvino.";
  }
  if (report.defies_expectation) {
    std::string advice = advice_on_expectation(report, has_source);
    if (report.closest_tie) {
      const std::string place = location_of(report.closest_tie->origins);
      advice += fmt::format(
          " The {}{} has nearly tied operands, and no way of resolving them that was tried gives "
          "those outputs. Without --expect, ties are resolved as the device resolves them.",
          report.closest_tie->op.name(), place.empty() ? "" : fmt::format(" ({})", place));
    }
    return advice;
  }
  if (!report.faults.empty()) return "";
  if (report.has_failed_call) {
    return "No node can be named, since none fails when it runs alone. The call fails between "
           "nodes, as on a size that is out of range, or the device itself does.";
  }
  return "No node can be named, since each is right when the calls are made afresh. Either small "
         "errors add up to more than the tolerance, or the device's results depend on timing or on "
         "earlier calls.";
}

std::string fault_text(const Fault& fault, bool has_many_calls) {
  std::string lines = fmt::format("\n{}\n", printable(headline(fault)));
  const auto line = [&](const std::string& text) {
    lines += fmt::format("  {}\n", printable(text));
  };
  if (!first_of(fault.origins).file.empty()) line("at " + location_of(fault.origins));
  for (const std::string& call : folded_calls(fault)) line("with " + call);
  line("in " + place_of(fault, has_many_calls));
  line(fault.difference.text);
  if (fault.kind != Fault::Failure)
    line(fmt::format("before it, the largest error is {:.2g}", fault.error_before));
  std::ranges::for_each(fault.details, line);
  return lines;
}

/// JSON has no infinity.
Json number_or_null(double number) { return std::isfinite(number) ? Json(number) : Json(); }

}  // namespace

std::string outcome_text(const checker::Outcome& outcome) {
  std::string remark = outcome.remark;
  if (!outcome.is_wrong && outcome.calls > 0) {
    remark = fmt::format("error {:.2g}{}{}{}", outcome.error,
                         outcome.calls > 1 ? fmt::format(" over {} calls", outcome.calls) : "",
                         remark.empty() ? "" : "; ", remark);
  }
  return fmt::format("  {:9}{}: {}\n", verdict_of(outcome), printable(outcome.trial),
                     printable(remark));
}

std::string verdict_text(const checker::Report& report, bool has_source) {
  std::string lines =
      fmt::format("{}, to a tolerance of {}{}\n", report.is_right() ? "right" : "wrong",
                  to_text(report.tolerance),
                  report.device_tolerance
                      ? fmt::format(", and {} for the device", to_text(*report.device_tolerance))
                      : "");
  if (report.is_right()) return lines;
  for (const Fault& fault : report.faults)
    lines += fault_text(fault, report.outcomes.back().calls > 1 || fault.call > 0);
  if (const std::string advice = advice_on(report, has_source); !advice.empty())
    lines += fmt::format("\n{}\n", advice);
  return lines;
}

std::string verdict_sentences(const checker::Report& report, bool has_source) {
  if (report.is_right()) {
    const bool has_ties = std::ranges::any_of(report.outcomes, &checker::Outcome::has_ties);
    return fmt::format("The outputs are right, to a tolerance of {}{}.", to_text(report.tolerance),
                       has_ties ? ", though ties were resolved otherwise" : "");
  }
  const checker::Outcome& last = report.outcomes.back();
  std::string text = fmt::format("The outputs are wrong for {}: {}.", last.trial, last.remark);
  for (const Fault& fault : report.faults) {
    const std::string place = location_of(fault.origins);
    text += fmt::format(" {}{}: {}.", headline(fault),
                        first_of(fault.origins).file.empty() ? "" : fmt::format(" ({})", place),
                        fault.difference.text);
    for (const std::string& detail : fault.details) text += " " + detail;
  }
  const std::string advice = advice_on(report, has_source);
  return advice.empty() ? text : text + " " + advice;
}

Json to_json(const checker::Report& report, bool has_source) {
  Json trials = Json::array();
  for (const checker::Outcome& outcome : report.outcomes) {
    trials.push_back({{"name", outcome.trial},
                      {"verdict", verdict_of(outcome)},
                      {"calls", outcome.calls},
                      {"error", number_or_null(outcome.error)},
                      {"ties", outcome.has_ties},
                      {"remark", outcome.remark}});
  }
  Json faults = Json::array();
  for (const Fault& fault : report.faults) {
    const Origin origin = first_of(fault.origins);
    const Origin stored = first_of(fault.stored_origins);
    faults.push_back({{"kind", kind_of(fault)},
                      {"operator", operator_of(fault)},
                      {"primitive", fault.primitive},
                      {"source", location_of(fault.origins)},
                      {"module", origin.module},
                      {"folded_with", folded_calls(fault)},
                      {"instruction", stored.instruction},
                      {"debug_handle", stored.debug_handle},
                      {"engine", fault.engine},
                      {"call", fault.call},
                      {"error", number_or_null(fault.difference.error)},
                      {"error_before", number_or_null(fault.error_before)},
                      {"wrong_elements", fault.difference.wrong},
                      {"details", fault.details}});
  }
  return {{"right", report.is_right()},
          {"tolerance", report.tolerance.limit},
          {"in_norm", report.tolerance.is_by_norm},
          {"device_tolerance", report.device_tolerance.value_or(report.tolerance).limit},
          {"trials", trials},
          {"faults", faults},
          {"advice", advice_on(report, has_source)}};
}

}  // namespace taper::cli
