#include <unistd.h>

#include "base/check.h"
#include "cli/bench/commands.h"
#include "cli/calls.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "tools/bench/results/results.h"
#include "tools/bench/run/runner.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;
using bench::Metric;

/// Standard error. On a terminal, each step replaces the last.
class Messages {
 public:
  explicit Messages(bool logs_steps) : logs_steps_(logs_steps) {}

  void say(std::string_view line) const {
    clear();
    print_err("{}\n", line);
  }

  void show(const bench::Progress& progress) const {
    const std::string line =
        fmt::format("[{}/{}] {}", progress.done + 1, progress.total, progress.activity);
    if (logs_steps_) return say(line);
    // With wrapping off, a long line cannot leave its start behind.
    if (is_terminal_) fmt::print(stderr, "\r\x1b[K\x1b[?7l{}\x1b[?7h", text::printable(line));
  }

  void clear() const {
    if (is_terminal_) fmt::print(stderr, "\r\x1b[K");
  }

 private:
  bool logs_steps_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
};

void print_table(const bench::Results& results) {
  using text::Column;
  text::Table table({{"benchmark"},
                     {"latency", Column::Number},
                     {"spread", Column::Number},
                     {"load", Column::Number},
                     {"memory", Column::Number},
                     {"compile", Column::Number},
                     {"file", Column::Number}});
  for (const bench::Result& result : results.entries) {
    const auto cell = [&](Metric metric) {
      return result[metric] ? figure_text(metric, result[metric]->mean) : "";
    };
    const bench::Figure latency = result[Metric::Latency].value_or(bench::Figure());
    table.add_row({result.name, result.failure ? "failed" : cell(Metric::Latency),
                   latency.count > 1 && latency.mean > 0
                       ? fmt::format("±{:.1f}%", 100 * latency.deviation / latency.mean)
                       : "",
                   cell(Metric::Load), cell(Metric::Memory), cell(Metric::Compile),
                   cell(Metric::Size)});
  }
  if (!results.entries.empty()) print_out("{}", table.render(text::terminal_width()));
}

}  // namespace

bool run_benchmarks(const BenchFlags& flags) {
  const bench::Suite suite = chosen_suite(flags);
  const bench::Commands commands(flags.own_name, flags.artifacts);
  create_folder(commands.root());
  require_distinct({{"-o", flags.output}}, files_of(flags));
  require_writable({{"-o", flags.output}});

  const Messages messages(flags.progress);
  const bench::Commit commit =
      bench::find_commit(fs::absolute(flags.suite).parent_path(), flags.commit);
  if (flags.commit.empty() && !commit.time && (flags.json || !flags.output.empty()))
    messages.say("note: git knows no commit for the suite, so it is 'unknown'; --commit names one");
  if (suite.entries.empty()) messages.say("note: this shard has no entries");
  const std::string results_name =
      flags.output.empty()
          ? (commands.root() / fmt::format("shard-{}-of-{}", flags.shard.index, flags.shard.count))
                .native()
          : flags.output;
  bench::Journal journal(results_name + ".partial");
  if (flags.fresh) journal.drop(suite.entries);

  const bench::Observer observer{
      .on_step = [&](const bench::Progress& progress) { messages.show(progress); },
      .on_failure =
          [&](const bench::Outcome& outcome) {
            messages.say(fmt::format("error: {}: {}", outcome.entry.name(), outcome.failure));
          },
      .on_wait =
          [&](const fs::path& lock) {
            messages.say(fmt::format("note: waiting for another run to release {}", lock.native()));
          },
      .on_resume =
          [&](int64_t kept) {
            messages.say(
                fmt::format("note: resuming, with {} repetition{} kept; --fresh starts again", kept,
                            kept == 1 ? "" : "s"));
          }};
  const std::string circumstances = commit.name + bench::describe_machine().dump();
  const Json results =
      results_json(run_suite(suite, commands, journal, circumstances, observer), commit);
  messages.clear();
  if (!flags.output.empty()) write_file(flags.output, bench::json_text(results, 2));
  if (flags.json) {
    print_json(results);
  } else {
    print_table(bench::parse_results(results));
  }
  if (std::fflush(stdout) != 0) fail_with_errno("write", "standard output");
  journal.drop(suite.entries);
  if (!results.contains("failures")) return true;
  messages.say(fmt::format("error: {} of {} entries failed", results["failures"].size(),
                           suite.entries.size()));
  return false;
}

}  // namespace taper::cli
