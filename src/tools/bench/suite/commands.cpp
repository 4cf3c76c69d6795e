#include "tools/bench/suite/commands.h"

#include <fmt/core.h>

#include <cctype>

namespace taper::bench {
namespace {

namespace fs = std::filesystem;

/// Names that differ may be safe in the same way, so the id tells their folders apart.
std::string folder_name(std::string_view kind, std::string_view name, std::string_view id) {
  return fmt::format("{}_{:.100}_{:.12}", kind, safe_file_name(name), id);
}

}  // namespace

std::string safe_file_name(std::string_view name) {
  std::string safe;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte & 0xC0) == 0x80) continue;  // It continues a code point.
    safe += std::isalnum(byte) != 0 || letter == '-' || letter == '.' ? letter : '_';
  }
  return safe;
}

Words run_flags(const Entry& entry) {
  Words flags = {"--device", entry.device.device};
  append(flags, entry.run.flags);
  return flags;
}

Words timing_flags(const Timing& timing) {
  return {"--warm-up", fmt::format("{}", timing.warm_up), "--seconds",
          fmt::format("{}", timing.seconds), "--json"};
}

Commands::Commands(std::string taper, const std::string& root)
    : taper_(std::move(taper)),
      root_(root.empty() ? "bench-artifacts" : (root.starts_with('-') ? "./" : "") + root) {}

fs::path Commands::import_folder(const ModelPart& model) const {
  return root_ / folder_name("model", model.name, imported_id(model));
}

fs::path Commands::reference_folder(const ModelPart& model) const {
  return root_ / folder_name("reference", model.name, imported_id(model));
}

fs::path Commands::module_folder(const Module& module) const {
  return root_ / folder_name("module", module.model.name + "_" + module.compile.name, module.id());
}

Words Commands::locate(const ModelPart& model, Words files) const {
  if (model.import.empty()) return files;
  for (std::string& file : files) file = import_folder(model) / file;
  return files;
}

std::string Commands::module_file(const Module& module) const {
  if (module.compile.backend == CompilePart::kNoBackend) return source(module.model);
  return module_folder(module) / module.compile.output;
}

Words Commands::import(const ModelPart& model) const {
  Words words = model.import;
  if (!words.empty()) append(words, {"-o", import_folder(model)});
  return words;
}

Words Commands::compile(const Module& module) const {
  const CompilePart& compile = module.compile;
  if (compile.backend == CompilePart::kNoBackend) return {};
  Words words = compile.command.empty() ? Words{taper_, "compile"} : compile.command;
  append(words, {source(module.model), "-o", module_file(module)});
  append(words, weight_flags(module.model));
  append(words, compile.flags);
  if (compile.command.empty()) words.emplace_back("--json");
  return words;
}

Words Commands::reference(const ModelPart& model) const {
  Words words = {taper_, "run", source(model)};
  append(words, weight_flags(model));
  append(words, input_flags(model));
  append(words, {"--device", "reference", "-o", reference_folder(model)});
  return words;
}

Words Commands::check(const ModelPart& model, const Words& outputs, double tolerance) const {
  Words words = {taper_, "check", source(model), "--device", "reference", "--only-given", "--json"};
  append(words, {"--tolerance", fmt::format("{}", tolerance)});
  append(words, weight_flags(model));
  append(words, input_flags(model));
  words.emplace_back("--expect");
  append(words, outputs);
  return words;
}

Words Commands::run(const Module& module, const Words& tool, const Words& flags) const {
  Words words = tool.empty() ? Words{taper_, "run"} : tool;
  words.push_back(module_file(module));
  if (module.compile.backend == CompilePart::kNoBackend) append(words, weight_flags(module.model));
  append(words, input_flags(module.model));
  if (tool.empty() && module.model.inputs.empty())
    append(words, {"--examples-from", source(module.model)});
  append(words, flags);
  return words;
}

Words Commands::weight_flags(const ModelPart& model) const {
  Words flags;
  for (const std::string& file : locate(model, model.weights)) append(flags, {"--weights", file});
  return flags;
}

Words Commands::input_flags(const ModelPart& model) const {
  Words flags;
  if (!model.method.empty()) append(flags, {"-m", model.method});
  if (!model.inputs.empty()) flags.emplace_back("-i");
  append(flags, locate(model, model.inputs));
  return flags;
}

}  // namespace taper::bench
