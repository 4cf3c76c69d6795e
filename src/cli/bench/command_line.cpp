#include "cli/bench/command_line.h"

#include <charconv>

#include "cli/flag_kinds.h"
#include "tools/bench/suite/suite_file.h"

namespace taper::cli {
namespace {

CLI::App* add_command(CLI::App& bench, const std::string& name, const std::string& description,
                      BenchFlags& flags) {
  CLI::App* command = bench.add_subcommand(name, description);
  command->add_flag("--json", flags.json, "Report as JSON");
  return command;
}

CLI::Option* add_id(CLI::App& command, BenchFlags& flags) {
  const auto set = [&flags](const std::string& id) { flags.filters.id = id; };
  return command
      .add_option_function<std::string>("--benchmark_id", set, "Only the one with this id")
      ->type_name("ID");
}

void add_suite(CLI::App& command, BenchFlags& flags) {
  add_path(command, "SUITE", flags.suite, "A suite's TOML file")->required();
  const auto add_filter = [&](const char* flag, std::vector<std::string>& words,
                              const std::string& what) {
    command.add_option(flag, words, "Only the " + what + " with this name or tag")
        ->type_name("NAME")
        ->allow_extra_args(false);
  };
  add_filter("--model", flags.filters.models, "models");
  add_filter("--compile", flags.filters.compiles, "compile configurations");
  add_filter("--run", flags.filters.runs, "run configurations");
  add_filter("--device", flags.filters.devices, "devices");
  add_path(command, "--filter", flags.filters.pattern, "Only the entries whose names have a match")
      ->type_name("REGEX");
  add_id(command, flags);
}

bench::Shard parse_shard(const std::string& text) {
  bench::Shard shard;
  const char* end = text.data() + text.size();
  const auto [slash, first] = std::from_chars(text.data(), end, shard.index);
  const bool has_index = first == std::errc() && slash != end && *slash == '/';
  const auto [stop, second] = std::from_chars(has_index ? slash + 1 : end, end, shard.count);
  if (second != std::errc() || stop != end || shard.index < 0 || shard.index >= shard.count)
    throw CLI::ValidationError("--shard",
                               "expected I/N with I from 0 to N - 1, such as 0/3, 1/3 and 2/3");
  return shard;
}

void add_shard(CLI::App& command, BenchFlags& flags) {
  const auto set = [&flags](const std::string& text) { flags.shard = parse_shard(text); };
  command.add_option_function<std::string>("--shard", set, "Only shard I of N, counting from 0")
      ->type_name("I/N");
}

CLI::Option* add_artifacts(CLI::App& command, BenchFlags& flags) {
  return command
      .add_option("--e2e_test_artifacts_dir,--artifacts", flags.artifacts,
                  "Where models and modules are kept (default for ours: bench-artifacts)")
      ->type_name("DIR");
}

void add_timing(CLI::App& command, BenchFlags& flags) {
  add_seconds(command, "--warm-up", flags.warm_up, "Untimed, in each repetition");
  add_seconds(command, "--seconds", flags.seconds, "Timed, in each repetition");
}

void add_run(CLI::App& bench, BenchFlags& flags, int& status) {
  CLI::App* command = add_command(bench, "run", "Build, check and time a suite's entries", flags);
  add_suite(*command, flags);
  add_shard(*command, flags);
  add_path(*command, "-o,--output", flags.output, "Write the results here");
  add_artifacts(*command, flags);
  command->add_option("--repetitions", flags.repetitions, "How many processes time each entry")
      ->check(CLI::Range(int64_t{1}, bench::kMostRepetitions));
  add_timing(*command, flags);
  add_seconds(*command, "--timeout", flags.timeout, "For all the work on one entry");
  add_path(*command, "--commit", flags.commit, "Default: HEAD of the suite's repository")
      ->type_name("NAME");
  command->add_flag("--fresh", flags.fresh, "Drop what an unfinished run measured");
  command->add_flag("--progress", flags.progress, "Print each step, as for a log");
  command->callback([&flags, &status] { status = run_benchmarks(flags) ? 0 : kFailure; });
}

void add_list(CLI::App& bench, BenchFlags& flags) {
  CLI::App* command = add_command(bench, "list", "List a suite's entries", flags);
  add_suite(*command, flags);
  add_shard(*command, flags);
  command->callback([&flags] { list_benchmarks(flags); });
}

void add_export(CLI::App& bench, BenchFlags& flags) {
  CLI::App* command =
      add_command(bench, "export-config", "Write a suite in the layout of IREE's configs", flags);
  add_suite(*command, flags);
  add_path(*command, "--execution_benchmark_config", flags.execution_config,
           "Write the entries, by device and shard");
  add_path(*command, "--compilation_benchmark_config", flags.compilation_config,
           "Write the modules");
  command->add_option("--shards", flags.shards, "For each device, in place of its `shards`")
      ->check(CLI::Range(int64_t{1}, bench::kMostShards));
  add_timing(*command, flags);
  command->callback([&flags] {
    if (flags.execution_config.empty() && flags.compilation_config.empty())
      throw CLI::RequiredError("--execution_benchmark_config or --compilation_benchmark_config");
    export_configs(flags);
  });
}

void add_dump(CLI::App& bench, BenchFlags& flags) {
  CLI::App* command =
      add_command(bench, "dump-cmds", "Print the commands that reproduce each benchmark", flags);
  // As in IREE's helper, the last of a repeated flag stands.
  command->option_defaults()->take_last();
  CLI::Option* execution =
      add_path(*command, "--execution_benchmark_config", flags.execution_config, "Ours or IREE's");
  CLI::Option* compilation = add_path(*command, "--compilation_benchmark_config",
                                      flags.compilation_config, "Ours or IREE's");
  add_path(*command, "--suite", flags.suite, "A suite's TOML file, in place of its configs")
      ->excludes(execution, compilation);
  add_id(*command, flags);
  add_artifacts(*command, flags);
  command->callback([&flags] {
    if (flags.execution_config.empty() && flags.compilation_config.empty() && flags.suite.empty())
      throw CLI::RequiredError(
          "--execution_benchmark_config, --compilation_benchmark_config or --suite");
    dump_commands(flags);
  });
}

CLI::App* add_reader(CLI::App& bench, const std::string& name, const std::string& description,
                     BenchFlags& flags) {
  CLI::App* command = add_command(bench, name, description, flags);
  command->add_option("FILE", flags.results, "Results, ours or IREE's")->type_name("")->required();
  return command;
}

void add_threshold(CLI::App& command, BenchFlags& flags) {
  command
      .add_option("--threshold", flags.threshold_percent, "The least change to call (default: 10)")
      ->type_name("PERCENT")
      ->transform([](const std::string& text) {
        const double percent = std::strtod(text.c_str(), nullptr);
        if (text.empty() || !(percent >= 0)) throw CLI::ValidationError("it must be 0 or more");
        return text.ends_with('%') ? text.substr(0, text.size() - 1) : text;
      });
}

void add_compare(CLI::App& bench, BenchFlags& flags, int& status) {
  CLI::App* command =
      add_command(bench, "compare", "Say what changed, and fail on a regression", flags);
  add_path(*command, "BASE", flags.base, "The results to compare with")->required();
  add_path(*command, "NEW", flags.current, "The results to judge")->required();
  command->add_option("--metric", flags.metric, "Default: latency")
      ->check(CLI::IsMember({"latency", "load", "memory", "size"}));
  add_threshold(*command, flags);
  command->add_flag("--markdown", flags.markdown, "Report as a comment for a pull request")
      ->excludes("--json");
  command->callback([&flags, &status] { status = compare_results(flags) ? 0 : kFailure; });
}

}  // namespace

void add_bench(CLI::App& app, BenchFlags& flags, int& status) {
  CLI::App& bench = *app.add_subcommand("bench", "Run a benchmark suite, and compare its results");
  bench.require_subcommand(1);
  add_run(bench, flags, status);
  add_list(bench, flags);
  add_export(bench, flags);
  add_dump(bench, flags);
  add_reader(bench, "merge-results", "Join the results of shards, and print them", flags)
      ->callback([&flags] { merge_results(flags); });
  add_compare(bench, flags, status);
  CLI::App* report =
      add_reader(bench, "report", "Write a page of charts: changes, engines and history", flags);
  add_path(*report, "-o,--output", flags.output, "The page to write (default: report.html)");
  add_threshold(*report, flags);
  report->callback([&flags] { report_results(flags); });
}

}  // namespace taper::cli
