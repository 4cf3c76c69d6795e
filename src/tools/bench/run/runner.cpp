#include "tools/bench/run/runner.h"

#include <algorithm>

#include "tools/bench/run/answers.h"
#include "tools/bench/run/artifacts.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

namespace fs = std::filesystem;
using Clock = Deadline::clock;

struct Job {
  Outcome outcome;
  Words timed_command;
  Clock::duration time_left;
  /// A hash of all that the entry's times depend on.
  std::string fingerprint = {};
};

class Runner {
 public:
  Runner(const Suite& suite, const Commands& commands, Journal& journal, const Observer& observer)
      : timing_(suite.timing),
        commands_(commands),
        artifacts_(commands),
        journal_(journal),
        observer_(observer) {
    for (const Entry& entry : suite.entries) {
      Words flags = run_flags(entry);
      append(flags, timing_flags(timing_));
      jobs_.push_back({{entry}, commands.run(entry.module, entry.run.command, flags), timeout()});
    }
    progress_.total = std::ssize(jobs_) * (1 + timing_.repetitions);
  }

  std::vector<Outcome> run(const std::string& circumstances) {
    int64_t kept = 0;
    for (Job& job : jobs_) {
      step(job, "preparing", [&](TimeLimit& limit) { prepare(job, circumstances, limit); });
      kept += std::ssize(job.outcome.repetitions);
    }
    if (kept > 0) observer_.on_resume(kept);
    for (int64_t round = 0; round < timing_.repetitions; ++round) {
      for (Job& job : jobs_) {
        if (std::ssize(job.outcome.repetitions) > round) {
          ++progress_.done;
          continue;
        }
        step(job, fmt::format("repetition {} of", round + 1),
             [&](TimeLimit& limit) { repeat(job, limit); });
      }
    }
    std::vector<Outcome> outcomes(jobs_.size());
    std::ranges::transform(jobs_, outcomes.begin(), &Job::outcome);
    return outcomes;
  }

 private:
  Clock::duration timeout() const {
    return std::chrono::duration_cast<Clock::duration>(
        std::chrono::duration<double>(timing_.timeout));
  }

  /// A failure ends the entry, and not the run.
  void step(Job& job, std::string_view activity, const auto& work) {
    if (job.outcome.failure.empty()) {
      progress_.activity = fmt::format("{} {}", activity, job.outcome.entry.name());
      observer_.on_step(progress_);
      TimeLimit limit{Clock::now() + job.time_left, timeout(), observer_.on_wait};
      try {
        work(limit);
      } catch (const std::exception& error) {
        job.outcome.failure = error.what();
        observer_.on_failure(job.outcome);
      }
      job.time_left = limit.deadline - Clock::now();
    }
    ++progress_.done;
  }

  void prepare(Job& job, const std::string& circumstances, TimeLimit& limit) {
    Outcome& outcome = job.outcome;
    outcome.build = artifacts_.build(outcome.entry.module, limit);
    outcome.error = check(outcome.entry, limit);
    Words identity = job.timed_command;
    identity.push_back(circumstances);
    job.fingerprint = artifacts_.fingerprint(identity);
    outcome.repetitions = journal_.reports(outcome.entry, job.fingerprint);
    outcome.repetitions.resize(std::min(std::ssize(outcome.repetitions), timing_.repetitions));
  }

  double check(const Entry& entry, TimeLimit& limit) {
    const ModelPart& model = entry.module.model;
    const Words expected = artifacts_.expected_outputs(model, limit);
    const fs::path folder = commands_.root() / fmt::format("answer_{:.12}", entry.id());
    const FileLock lock(folder.native() + ".lock");
    limit.wait_for(lock);
    fs::remove_all(folder);
    fs::create_directories(folder);
    Words flags = run_flags(entry);
    append(flags, {"-o", folder});
    execute(commands_.run(entry.module, entry.run.command, flags), limit.deadline,
            commands_.taper());
    // A wrong answer stays there, to be looked at.
    const double error =
        check_answer(entry, commands_, written_outputs(folder, model), expected, limit.deadline);
    fs::remove_all(folder);
    return error;
  }

  void repeat(Job& job, TimeLimit& limit) {
    artifacts_.bring_into_cache(job.outcome.entry.module);
    Json report = execute(job.timed_command, limit.deadline, commands_.taper()).report();
    const Json time = report.value("median_ms", Json());
    if (!time.is_number() || time <= 0) {
      fail(ErrorKind::InvalidFile,
           "this did not end by printing a JSON object with a 'median_ms' above 0: {}",
           text::shell_command(job.timed_command));
    }
    artifacts_.require_unchanged(job.outcome.entry.module);
    journal_.add(job.outcome.entry, job.fingerprint, report);
    job.outcome.repetitions.push_back(std::move(report));
  }

  const Timing& timing_;
  const Commands& commands_;
  Artifacts artifacts_;
  Journal& journal_;
  const Observer& observer_;
  std::vector<Job> jobs_;
  Progress progress_;
};

}  // namespace

std::vector<Outcome> run_suite(const Suite& suite, const Commands& commands, Journal& journal,
                               const std::string& circumstances, const Observer& observer) {
  return Runner(suite, commands, journal, observer).run(circumstances);
}

}  // namespace taper::bench
