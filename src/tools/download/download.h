#pragma once

#include <filesystem>
#include <string>

namespace taper {

/// Files that were fetched into a temporary folder, which goes when this does.
class Downloads {
 public:
  Downloads() = default;
  Downloads(const Downloads&) = delete;
  Downloads& operator=(const Downloads&) = delete;
  ~Downloads();

  /// A path as it is, or a copy of the file at an `https://`, `hf://` or `s3://` URL, under the
  /// name that it has there. Progress goes to standard error if that is a terminal.
  std::filesystem::path fetch(const std::string& path_or_url);

 private:
  std::filesystem::path folder_;
};

}  // namespace taper
