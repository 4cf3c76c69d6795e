// Builds what an entry needs, unless it is there and was made from the same things.
#pragma once

#include <map>
#include <string>

#include "base/check.h"
#include "tools/bench/run/time_limit.h"
#include "tools/bench/suite/commands.h"

namespace taper::bench {

/// Runs of one suite and one taper may share a folder of artifacts. A build that fails is not tried
/// again by this object.
class Artifacts {
 public:
  explicit Artifacts(const Commands& commands) : commands_(commands) {}

  /// Imports and compiles. Returns `file_bytes` and, if anything was compiled,
  /// `compilation_time_ms` and `compilation_peak_bytes`.
  Json build(const Module& module, TimeLimit& limit);
  /// The files of outputs that are right: the suite's, or else the reference engine's.
  Words expected_outputs(const ModelPart& model, TimeLimit& limit);
  /// Throws if another run has since built something else in the module's place.
  void require_unchanged(const Module& module) const;
  /// Reads a built module's files, so that whichever entry loads it next does not wait for the
  /// disk.
  void bring_into_cache(const Module& module) const;

  /// A hash that changes if the command does, or the content of this program or of a file that a
  /// word names, whole or after a `=`. What is in the folder `output` does not count.
  std::string fingerprint(const Words& command, const std::string& output = {});

 private:
  /// Fills the folder unless its stamp is that of the command, and returns what was measured then.
  Json make(const std::filesystem::path& folder, const Words& command, const Words& needed,
            TimeLimit& limit);
  /// What the compiler wrote or, if there is none, the source and its weights.
  Words files_of(const Module& module) const;
  std::string hash_of_file(const std::filesystem::path& path);

  const Commands& commands_;
  std::map<std::filesystem::path, Json> stamps_;
  std::map<std::filesystem::path, Error> failed_;
  std::map<std::filesystem::path, std::string> hashes_;
};

}  // namespace taper::bench
