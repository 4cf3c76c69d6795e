#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tools/download/held_signals.h"

namespace taper {

/// Files that were fetched into a temporary folder, which goes when this does. So that it always
/// goes, Ctrl-C stops a download but ends the process only then: keep this only while reading the
/// files. Those that are open or mapped stay readable.
class Downloads {
 public:
  Downloads() = default;
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  ~Downloads();

  /// A path as it is, or a copy of the file at an `https://`, `http://`, `hf://` or `s3://` URL,
  /// under the name that it has there. Progress goes to standard error if that is a terminal.
  std::filesystem::path fetch(const std::string& path_or_url);

 private:
  std::filesystem::path new_subfolder();

  std::optional<download::HeldSignals> signals_;
  std::filesystem::path folder_;
  int count_ = 0;
};

}  // namespace taper
