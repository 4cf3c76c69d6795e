#include <algorithm>
#include <ctime>

#include "base/check.h"
#include "base/escape.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output_folder.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "cli/report.h"
#include "runtime/session.h"
#include "tools/profile/dump.h"
#include "tools/profile/trace.h"

namespace taper::cli {
namespace {

/// Without `--repeat`, a profile is of this many passes after the first.
constexpr int64_t kProfiledPasses = 5;
/// Only the last passes are recorded, since more would add to memory and files but not to accuracy.
constexpr int64_t kMostRecordedPasses = 200;
/// `--seconds` stops here, before the list of times shows in the peak memory.
constexpr int64_t kMostUnaskedPasses = 20'000;

void note_source_of_inputs(ChosenCalls::Kind kind) {
  if (kind == ChosenCalls::Given || kind == ChosenCalls::None) return;
  const char* stored = kind == ChosenCalls::TestCases ? "the file's test cases"
                                                      : "the example ones stored in the file";
  print_err("note: no -i was given, so the inputs are {}\n",
            kind == ChosenCalls::Random ? "random, from a fixed seed" : stored);
}

/// The processor time of the process, over all its threads.
class CpuClock {
 public:
  CpuClock() {
    for (int k = 0; k < kTrials; ++k) {
      const Clock::duration start = now();
      overhead_ = std::min(overhead_, now() - start);
    }
  }

  static Clock::duration now() {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }
  /// Less the time of reading the clock, which is a system call.
  Clock::duration since(Clock::duration start) const {
    return std::max(now() - start - overhead_, Clock::duration());
  }

 private:
  static constexpr int kTrials = 8;

  Clock::duration overhead_ = Clock::duration::max();
};

class Passes {
 public:
  Passes(Session& session, size_t method, std::vector<Call>& calls, std::optional<uint64_t> seed)
      : session_(session), method_(method), calls_(calls), seed_(seed) {}

  /// Makes each call, from reset state.
  std::vector<TimedCall> run(bool records) {
    session_.reset();
    if (seed_) session_.seed(*seed_);
    std::vector<TimedCall> pass(calls_.size());
    const Clock::duration cpu_start = CpuClock::now();
    for (size_t k = 0; k < calls_.size(); ++k) {
      Call& call = calls_[k];
      const std::vector<TensorView> inputs(call.inputs.begin(), call.inputs.end());
      if (records) pass[k].events.reserve(most_events_);
      pass[k].start = Clock::now();
      try {
        records ? session_.impl().run(method_, inputs, call.outputs, &pass[k].events)
                : session_.run(inputs, call.outputs);
      } catch (const Error& error) {
        throw call.archive.empty() ? error : with_context(error, call.archive.native());
      }
      pass[k].duration = Clock::now() - pass[k].start;
      most_events_ = std::max(most_events_, pass[k].events.size());
    }
    cpu_time_ = cpu_clock_.since(cpu_start);
    return pass;
  }

  /// That of the latest pass's calls.
  Clock::duration cpu_time() const { return cpu_time_; }

 private:
  Session& session_;
  size_t method_;
  std::vector<Call>& calls_;
  std::optional<uint64_t> seed_;
  size_t most_events_ = 0;
  CpuClock cpu_clock_;
  Clock::duration cpu_time_{};
};

double milliseconds_per_call(const std::vector<TimedCall>& pass) {
  Clock::duration time{};
  for (const TimedCall& call : pass) time += call.duration;
  return milliseconds_in(time) / static_cast<double>(pass.size());
}

Clock::time_point from_now(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

void time_passes(const RunFlags& flags, bool records, Passes& passes, RunReport& report,
                 profile::Recording& recording) {
  for (const auto end = from_now(flags.warm_up.value_or(0)); Clock::now() < end;) passes.run(false);
  const int64_t least = flags.repeat > 0 ? flags.repeat : (records ? kProfiledPasses : 1);
  const Clock::time_point end = from_now(flags.seconds.value_or(0));
  Clock::duration cpu_time{};
  int64_t calls = 0;
  for (int64_t done = 0; done < least || (done < kMostUnaskedPasses && Clock::now() < end);
       ++done) {
    const bool is_recorded = records && least - done <= kMostRecordedPasses;
    std::vector<TimedCall> pass = passes.run(is_recorded);
    calls += std::ssize(pass);
    cpu_time += passes.cpu_time();
    report.call_ms.push_back(milliseconds_per_call(pass));
    if (is_recorded) recording.passes.push_back(std::move(pass));
    if (std::ssize(recording.passes) > kMostRecordedPasses)
      recording.passes.erase(recording.passes.begin());
  }
  report.cpu_ms = milliseconds_in(cpu_time) / static_cast<double>(calls);
}

void note_differences(const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    for (size_t k = 0; k < std::min(call.expected.size(), call.outputs.size()); ++k) {
      print_err("note: {}: output{} {}\n", call.archive.stem().native(), k,
                compare(call.outputs[k], call.expected[k]));
    }
  }
}

void print_outputs(const std::vector<Call>& calls, const MethodInfo& method) {
  for (const Call& call : calls) {
    const std::string prefix = calls.size() > 1 ? call.archive.native() + ": " : "";
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      std::string label = fmt::format("output{}", k);
      if (const std::string& name = method.outputs[k].name; name != label)
        label += fmt::format(" ({})", escape_controls(name, ""));
      print_out("{}{}: {}\n", prefix, label, summarize(call.outputs[k]));
    }
  }
}

void write_recording(const RunFlags& flags, const profile::Recording& recording,
                     const std::string& method) {
  if (!flags.etdump.empty())
    write_file(flags.etdump, profile::dump({{list_method(flags.model, method), recording}}));
  if (!flags.trace.empty()) {
    const DeferredInterrupts deferred;
    AtomicFile file(flags.trace);
    profile::write_trace(recording, method, file);
    file.commit();
  }
}

}  // namespace

void run_command(const RunFlags& flags) {
  std::vector<std::string> inputs = files_read(flags);
  inputs.push_back(flags.examples);
  std::vector<OutputFile> outputs = {{"--etdump", flags.etdump}, {"--trace", flags.trace}};
  require_distinct(outputs, inputs);
  require_writable(outputs);

  profile::Recording recording{.load_start = Clock::now()};
  const Program program = load_program(flags);
  const size_t index = find_method(program, flags.method);
  Session session(program, session_options(flags, program));
  recording.load_duration = Clock::now() - recording.load_start;

  const MethodInfo& method = program.methods()[index];
  auto [kind, calls] =
      choose_calls(flags, method, flags.examples.empty() ? flags.model : flags.examples);
  note_source_of_inputs(kind);
  if (!flags.output.empty()) {
    std::ranges::copy(output_files(flags.output, calls, method), std::back_inserter(outputs));
    require_distinct(outputs, inputs);
  }

  Passes passes(session, index, calls, flags.seed);
  const bool records_events = flags.profile || !flags.etdump.empty() || !flags.trace.empty();
  // An engine may have to prepare for recording too.
  const std::vector<TimedCall> first = passes.run(records_events);
  RunReport report{.device = session.device(),
                   .threads = session.threads(),
                   .load_ms = milliseconds_in(recording.load_duration),
                   .first_ms = milliseconds_in(first[0].duration)};
  if (records_events || flags.repeat > 0 || flags.seconds || flags.warm_up) {
    time_passes(flags, records_events, passes, report, recording);
  } else {
    report.call_ms = {milliseconds_per_call(first)};
  }
  report.nodes = session.node_counts();
  if (flags.profile) report.profile = profile::summarize(recording);

  if (!flags.output.empty()) write_outputs(flags.output, program, calls, inputs);
  write_recording(flags, recording, method.name);
  if (flags.output.empty() && !flags.json) print_outputs(calls, method);
  note_differences(calls);
  print_report(report, flags.json);
}

}  // namespace taper::cli
