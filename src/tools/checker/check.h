// Is a program right on a device, and if not, where does it first go wrong?
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/devices.h"
#include "tools/checker/fault.h"
#include "tools/checker/own_errors.h"
#include "tools/profile/recording.h"

namespace taper::checker {

struct Outcome {
  std::string trial;
  int64_t calls = 0;  ///< Those that were compared. None if the model refused them all.
  double error = 0;   ///< The largest of any output.
  /// Why the model refused a call that was made up, or what was wrong with the program's answer.
  std::string remark = {};
  bool is_wrong = false;
  /// The outputs differ from those that were expected, but only in how ties were resolved.
  bool has_ties = false;
};

struct Options {
  std::string method = {};
  /// What the program was made from. Without one, only the device is on trial.
  std::optional<Program> source = {};
  /// From `with_defaults`. Its method is ignored.
  SessionOptions session = {};
  /// Stands in for the session's device, if it is given.
  EngineFactory open_engines = {};
  /// Replaces all of `default_tolerances`.
  std::optional<double> tolerance = {};
  /// Also tries successive calls, and the ends of each range.
  bool makes_up_calls = true;
  /// Finds the own error of every node of the first trial, or of the one that fails.
  bool measures_nodes = false;
  std::function<void(const Outcome&)> on_outcome = {};
};

struct Report {
  Tolerance tolerance = {0};
  /// Where that allows for quantizing, what the device is held to against the program itself.
  std::optional<Tolerance> device_tolerance = {};
  /// The program was quantized after its source, or after the expected outputs were made.
  bool allows_for_quantizing = false;
  /// The trials end at the first that is wrong.
  std::vector<Outcome> outcomes = {};
  /// At most one of the program, and then one of the device.
  std::vector<Fault> faults = {};
  /// The outputs that were expected are not those of the reference engine either.
  bool defies_expectation = false;
  /// If they were given, the closest tie, of which no resolution was found to give them.
  std::optional<Node> closest_tie = {};
  /// The last call gave no outputs at all.
  bool has_failed_call = false;
  /// The program has an OpenVINO payload or a custom operator, so no node of it can be named.
  bool is_opaque = false;
  std::vector<OwnError> own_errors = {};
  /// The device's calls in the trial that `own_errors` are from.
  profile::Recording recording = {};

  bool is_right() const { return !outcomes.back().is_wrong; }
};

/// Throws if the calls do not suit the program, or if its results cannot be compared.
Report check(const Program& program, Trial given, const Options& options);

}  // namespace taper::checker
