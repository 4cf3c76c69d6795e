// What a suite describes: four kinds of part, crossed into entries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "base/lists.h"

namespace taper::bench {

using Words = std::vector<std::string>;

/// Whether a word of a command is a path.
inline bool names_a_path(std::string_view word) {
  return word.starts_with('/') || word.starts_with("./") || word.starts_with("../");
}

struct Part {
  std::string name;
  /// The name, unless the suite keeps an older one here so that results still pair.
  std::string id;
  Words tags = {};
  std::optional<double> tolerance = {};

  /// What it can be chosen by: its name, and then its tags.
  Words labels() const;
};

/// A model. Its files are relative to the folder that `import` fills, if there is that command.
struct ModelPart : Part {
  Words import;
  std::string source;
  Words weights;
  std::string method;
  Words inputs;
  Words expected;

  /// The model's files, the source first.
  Words files() const;
};

struct CompilePart : Part {
  /// The backend that stands for running the source as it is.
  static constexpr std::string_view kNoBackend = "none";

  std::string backend;  ///< Empty with a command.
  Words command;        ///< What stands in for `taper compile`, if anything.
  Words flags;
  std::string output;
};

struct RunPart : Part {
  Words command;  ///< What stands in for `taper run`, if anything.
  Words flags;
  bool is_half_precision = false;
};

struct DevicePart : Part {
  std::string device;        ///< As `--device` names it.
  std::string architecture;  ///< Of the machines that have it.
  int64_t shards = 1;
};

/// A model as one configuration compiles it.
struct Module {
  ModelPart model;
  CompilePart compile;

  std::string name() const;
  std::string id() const;
};

struct Entry {
  Module module;
  RunPart run;
  DevicePart device;

  std::string name() const;
  std::string id() const;
};

struct Timing {
  /// Each repetition is a process of its own.
  int64_t repetitions = 10;
  // In seconds. The first two are for each repetition, and the last is for all work on an entry.
  double warm_up = 0.2;
  double seconds = 0.5;
  double timeout = 600;
};

struct Suite {
  Timing timing;
  /// By model first, so that those which are compared are timed close together.
  std::vector<Entry> entries;
};

/// What the configs call the inputs that belong to a model, and its import.
inline constexpr std::string_view kInputsId = "inputs";
inline constexpr std::string_view kImportId = "import";

/// The id of a model with its import.
std::string imported_id(const ModelPart& model);

}  // namespace taper::bench
