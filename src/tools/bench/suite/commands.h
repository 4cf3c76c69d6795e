// Where an entry's artifacts lie, and the commands that make and run them. `run` executes what
// `dump-cmds` prints because both take them from here.
#pragma once

#include <filesystem>
#include <string>

#include "tools/bench/suite/suite.h"

namespace taper::bench {

/// Each code point but the ASCII letters, digits and `-_.` becomes `_`.
std::string safe_file_name(std::string_view name);

/// The flags of a run that do not name files: those for its answer, and those for timing it.
Words run_flags(const Entry& entry);
Words timing_flags(const Timing& timing);

class Commands {
 public:
  /// `taper` is how a shell finds this program. With no `root`, it is `bench-artifacts`.
  Commands(std::string taper, const std::string& root);

  const std::string& taper() const { return taper_; }
  const std::filesystem::path& root() const { return root_; }

  std::filesystem::path import_folder(const ModelPart& model) const;
  std::filesystem::path reference_folder(const ModelPart& model) const;
  std::filesystem::path module_folder(const Module& module) const;
  /// Where a model's source, inputs or expected outputs are.
  Words locate(const ModelPart& model, Words files) const;
  std::string source(const ModelPart& model) const { return locate(model, {model.source})[0]; }
  std::string module_file(const Module& module) const;

  // Each of these two is empty if there is nothing to do, and expects its folder to be there.
  Words import(const ModelPart& model) const;
  Words compile(const Module& module) const;

  /// Writes the reference engine's answer.
  Words reference(const ModelPart& model) const;
  /// Reports on whether the reference engine can give these outputs.
  Words check(const ModelPart& model, const Words& outputs, double tolerance) const;
  /// `tool` stands in for `taper run` unless it is empty.
  Words run(const Module& module, const Words& tool, const Words& flags) const;

 private:
  Words input_flags(const ModelPart& model) const;
  Words weight_flags(const ModelPart& model) const;

  std::string taper_;
  std::filesystem::path root_;
};

}  // namespace taper::bench
