#include <algorithm>

#include "base/check.h"
#include "cli/bench/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/print.h"
#include "tools/bench/configs/dump.h"
#include "tools/bench/configs/export.h"
#include "tools/bench/suite/suite_file.h"

namespace taper::cli {

bench::Suite chosen_suite(const BenchFlags& flags) {
  bench::Suite suite = bench::read_suite(flags.suite);
  suite.entries = in_shard(filtered(std::move(suite.entries), flags.filters), flags.shard);
  for (bench::Entry& entry : suite.entries)
    entry.device.shards = flags.shards.value_or(entry.device.shards);
  const bench::Timing own = suite.timing;
  suite.timing = {flags.repetitions.value_or(own.repetitions), flags.warm_up.value_or(own.warm_up),
                  flags.seconds.value_or(own.seconds), flags.timeout.value_or(own.timeout)};
  return suite;
}

std::vector<std::string> files_of(const BenchFlags& flags) {
  std::vector<std::string> files = {flags.suite};
  for (const bench::Entry& entry : bench::read_suite(flags.suite).entries) {
    const bench::ModelPart& model = entry.module.model;
    if (model.import.empty() && std::ranges::count(files, model.source) == 0)
      append(files, model.files());
  }
  return files;
}

void list_benchmarks(const BenchFlags& flags) {
  Json entries = Json::array();
  for (const bench::Entry& entry : chosen_suite(flags).entries) {
    if (!flags.json) print_out("{}  {}\n", entry.id(), entry.name());
    entries.push_back({{"id", entry.id()},
                       {"name", entry.name()},
                       {"model", entry.module.model.name},
                       {"compile", entry.module.compile.name},
                       {"run", entry.run.name},
                       {"device", entry.device.name}});
  }
  if (flags.json) print_json({{"entries", entries}});
}

void export_configs(const BenchFlags& flags) {
  const std::vector<OutputFile> outputs = {
      {"--execution_benchmark_config", flags.execution_config},
      {"--compilation_benchmark_config", flags.compilation_config}};
  require_distinct(outputs, {flags.suite}, "suite");
  require_distinct(outputs, files_of(flags));
  require_writable(outputs);
  const bench::Suite suite = chosen_suite(flags);
  Json written = Json::array();
  const auto write = [&](const std::string& path, const auto& config_of) {
    if (path.empty()) return;
    write_file(path, bench::json_text(config_of(suite), 2));
    written.push_back(path);
    if (!flags.json) print_out("wrote {}\n", path);
  };
  write(flags.execution_config, bench::execution_config);
  write(flags.compilation_config, bench::compilation_config);
  if (flags.json) print_json({{"outputs", written}, {"entries", suite.entries.size()}});
}

void dump_commands(const BenchFlags& flags) {
  using bench::CommandDump;
  CommandDump dump(flags.own_name, flags.artifacts, flags.filters.id);
  const auto add_file = [&](const std::string& path, void (CommandDump::*add)(const Json&)) {
    if (path.empty()) return;
    const Json config = bench::read_json_object(path);
    try {
      (dump.*add)(config);
    } catch (const Error& error) {
      throw with_context(error, path);
    }
  };
  add_file(flags.execution_config, &CommandDump::add_execution_config);
  add_file(flags.compilation_config, &CommandDump::add_compilation_config);
  if (!flags.suite.empty())
    dump.add_execution_config(execution_config(bench::read_suite(flags.suite)));
  if (flags.filters.id && dump.benchmarks().empty())
    print_err("note: no benchmark has that id, which must be given in full\n");
  if (flags.json) return print_json({{"benchmarks", dump.benchmarks()}});
  print_out("{}", dump.text());
}

}  // namespace taper::cli
