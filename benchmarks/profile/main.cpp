// What recording a profile adds to a call. Plain and recorded calls take turns in one process,
// since a shared machine's speed drifts by far more than that between two runs of `taper run`.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/model_flags.h"
#include "runtime/session.h"

namespace taper {
namespace {

/// The median of the ratios of a recorded call's time to that of its plain neighbor.
double cost_of_recording(const cli::ModelFlags& flags, std::chrono::duration<double> limit) {
  const Program program = cli::load_program(flags);
  const size_t method = find_method(program, flags.method);
  cli::Call call = cli::choose_calls(flags, program.methods()[method], flags.model).calls[0];
  const std::vector<TensorView> inputs(call.inputs.begin(), call.inputs.end());
  Session session(program, cli::session_options(flags, program));

  std::vector<Event> events;
  const auto time = [&](bool records) {
    events.clear();
    session.reset();
    const Clock::time_point start = Clock::now();
    session.impl().run(method, inputs, call.outputs, records ? &events : nullptr);
    return milliseconds_in(Clock::now() - start);
  };
  time(false);
  time(true);
  std::vector<double> ratios;
  for (const auto end = Clock::now() + limit; ratios.empty() || Clock::now() < end;) {
    const bool recorded_first = ratios.size() % 2 == 0;
    const double first = time(recorded_first);
    const double second = time(!recorded_first);
    ratios.push_back(recorded_first ? first / second : second / first);
  }
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

}  // namespace
}  // namespace taper

int main(int argc, char** argv) try {
  CLI::App app("Prints the time of a profiled call over that of a plain one.");
  taper::cli::ModelFlags flags;
  double seconds = 10;
  app.add_option("MODEL", flags.model)->required();
  app.add_option("-i", flags.inputs);
  app.add_option("--device", flags.device);
  app.add_option("--threads", flags.threads);
  app.add_option("--seconds", seconds);
  CLI11_PARSE(app, argc, argv);
  fmt::print("{:.4f}\n", taper::cost_of_recording(flags, std::chrono::duration<double>(seconds)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
