#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/bench/json_file.h"
#include "tools/bench/run/file_lock.h"

namespace taper::bench {

/// What a run has measured so far, as a line of JSON for each step, so that a kill loses only the
/// step that is under way.
class Journal {
 public:
  /// Reads what is there, or with `starts_afresh` drops it. Throws if another run has it open.
  Journal(std::filesystem::path path, bool starts_afresh);

  /// The steps that were added under a key, in order.
  const std::vector<Json>& steps(const std::string& key) { return steps_[key]; }
  /// It is on the disk when this returns.
  void add(const std::string& key, Json step);
  void remove() const { std::filesystem::remove(path_); }

 private:
  void write(std::string_view text) const;

  std::filesystem::path path_;
  FileLock file_;
  std::map<std::string, std::vector<Json>> steps_;
};

}  // namespace taper::bench
