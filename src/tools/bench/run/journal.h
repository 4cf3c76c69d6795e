#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/bench/json_file.h"
#include "tools/bench/run/file_lock.h"
#include "tools/bench/suite/suite.h"

namespace taper::bench {

/// What runs have measured so far, as a line of JSON for each repetition, so that a kill loses only
/// the one that is under way.
class Journal {
 public:
  /// Reads what is there. Throws if another run has it open.
  explicit Journal(const std::filesystem::path& path);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  /// Removes the file if nothing is left in it.
  ~Journal();

  /// An entry's reports, in order, if its fingerprint is the same as then.
  std::vector<Json> reports(const Entry& entry, const std::string& fingerprint) const;
  /// The report is on the disk when this returns.
  void add(const Entry& entry, const std::string& fingerprint, const Json& report);
  /// Forgets these entries, and no others.
  void drop(const std::vector<Entry>& entries);

 private:
  struct Measured {
    std::string fingerprint;
    std::vector<Json> reports;
  };

  /// A line is [id, fingerprint, report], or [id] to drop that entry.
  void take(const Json& line);
  void write(std::string_view text) const;

  FileLock file_;
  std::map<std::string, Measured> by_id_;
};

}  // namespace taper::bench
