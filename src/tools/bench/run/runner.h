// Measures the entries of a suite.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/bench/results/outcome.h"
#include "tools/bench/run/journal.h"
#include "tools/bench/suite/commands.h"

namespace taper::bench {

struct Progress {
  int64_t done = 0;
  int64_t total = 0;
  std::string activity;
};

struct Observer {
  /// Called before each step.
  std::function<void(const Progress&)> on_step;
  std::function<void(const Outcome&)> on_failure;
  std::function<void(const std::filesystem::path& lock)> on_wait;
  /// Called with the number of repetitions that the journal had, if it had any.
  std::function<void(int64_t)> on_resume;
};

/// Builds and checks every entry, and then times them in rounds: one repetition of each, in a
/// process of its own, and again. A drift in the machine's speed thus falls on all entries alike,
/// and shows in the spread of each. Steps that the journal has for the same files and the same
/// `circumstances` are not repeated.
std::vector<Outcome> run_suite(const Suite& suite, const Commands& commands, Journal& journal,
                               const std::string& circumstances, const Observer& observer);

}  // namespace taper::bench
