#include "tools/bench/configs/dump.h"

#include "base/check.h"
#include "tools/bench/configs/export.h"
#include "tools/bench/configs/iree_commands.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

using Type = Json::value_t;

/// Makes the folder first. A command with no words becomes the comment.
std::string line_that_fills(const std::string& folder, const Words& command,
                            std::string_view comment) {
  if (command.empty()) return fmt::format("# ({})", comment);
  return text::shell_command({"mkdir", "-p", folder}) + " && " + text::shell_command(command);
}

}  // namespace

void CommandDump::add_execution_config(const Json& config) {
  require(!config.contains("generation_configs"),
          "it is a compilation config, not an execution config");
  for (const auto& [device, group] : config.items()) {
    const std::string owner = fmt::format("the device '{}'", text::printable(device));
    const Json& shards = member(group, "shards", Type::array, owner);
    for (const Json& shard : shards) {
      const Json& index = member(shard, "index", Type::number_integer, "a shard of " + owner);
      const Json& pack = member(shard, "run_configs", Type::object, "a shard of " + owner);
      for (const Json& run : reader_.read(pack, record::kRun)) {
        if (!is_wanted(run)) continue;
        add({{"kind", "execution"},
             {"id", run.at("composite_id")},
             {"name", run.at("name")},
             {"device", device},
             {"shard", index},
             {"shards", shards.size()},
             {"run", run_line(run)}},
            run.at("module_generation_config"));
      }
    }
  }
}

void CommandDump::add_compilation_config(const Json& config) {
  const Json& pack = member(config, "generation_configs", Type::object, "the compilation config");
  for (const Json& generation : reader_.read(pack, record::kGeneration)) {
    if (!is_wanted(generation)) continue;
    add({{"kind", "compilation"},
         {"id", generation.at("composite_id")},
         {"name", generation.at("name")}},
        generation);
  }
}

std::string CommandDump::run_line(const Json& run) const {
  const Json& generation = run.at("module_generation_config");
  return text::shell_command(
      is_ours(generation)
          ? Commands(taper_, root_).run(module_of(generation), tool_of(run), run.at("run_flags"))
          : iree::run_command(run, root_));
}

void CommandDump::add(Json benchmark, const Json& generation) {
  if (is_ours(generation)) {
    const Commands commands(taper_, root_);
    const Module module = module_of(generation);
    benchmark["compile"] = line_that_fills(commands.module_folder(module), commands.compile(module),
                                           "Source model is run as it is");
    benchmark["import"] =
        line_that_fills(commands.import_folder(module.model), commands.import(module.model),
                        "Source model is already exported");
  } else {
    benchmark["compile"] = text::shell_command(iree::compile_command(generation, root_));
    const Words import = iree::import_command(generation, root_);
    benchmark["import"] =
        import.empty() ? "# (Source model is already in MLIR)" : text::shell_command(import);
  }
  benchmarks_.push_back(std::move(benchmark));
}

std::string CommandDump::text() const {
  std::string text;
  for (const Json& benchmark : benchmarks_) {
    const auto field = [&](const char* key) { return benchmark.at(key).get<std::string>(); };
    const bool is_run = benchmark.contains("run");
    text += fmt::format("################\n\n{} Benchmark ID: {}\nName: {}\n",
                        is_run ? "Execution" : "Compilation", field("id"), field("name"));
    if (is_run) {
      text +=
          fmt::format("Target Device: {}\nShard: {} / {}\n\nRun Module:\n{}\n", field("device"),
                      benchmark.at("shard").dump(), benchmark.at("shards").dump(), field("run"));
    }
    text += fmt::format("\nCompile Module:\n{}\n\nImport Model:\n{}\n\n", field("compile"),
                        field("import"));
  }
  return text.empty() ? "\n" : text;
}

}  // namespace taper::bench
