#include "compiler/output_files.h"

#include <sys/stat.h>

#include <map>
#include <utility>
#include <variant>

#include "base/check.h"
#include "import/pt2/pt2.h"

namespace taper {
namespace {

namespace fs = std::filesystem;

/// The same for all names of a file: its inode, or where it would be if it does not exist yet.
using FileIdentity = std::variant<std::pair<dev_t, ino_t>, fs::path>;

FileIdentity identity_of(const fs::path& path) {
  // Resolving comes first, since a command may create the folders that the path passes through.
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) resolved = path;
  struct stat status{};
  if (stat(resolved.c_str(), &status) == 0) return std::pair(status.st_dev, status.st_ino);
  return resolved;
}

bool holds_exported_program(const fs::path& path) try {
  std::error_code absent;
  return fs::is_regular_file(path, absent) && pt2::is_archive(Bytes::map_file(path));
} catch (const Error&) {
  return false;  // It is unreadable, or a damaged zip archive.
}

[[noreturn]] void refuse_to_replace(const OutputFile& output, std::string_view role,
                                    const std::string& path) {
  throw Error(ErrorKind::InvalidArgument,
              fmt::format("the output would replace the {} {}", role, path), "",
              fmt::format("give {} another name", output.option));
}

}  // namespace

void require_distinct(const std::vector<OutputFile>& outputs,
                      const std::vector<std::string>& inputs, std::string_view role) {
  std::map<FileIdentity, const OutputFile*> written;
  for (const OutputFile& output : outputs) {
    if (output.path.empty()) continue;
    const auto [first, is_new] = written.emplace(identity_of(output.path), &output);
    if (!is_new) {
      fail(ErrorKind::InvalidArgument, "{} and {} are both {}", first->second->option,
           output.option, output.path.native());
    }
  }
  for (const std::string& input : inputs) {
    const auto clash = input.empty() ? written.end() : written.find(identity_of(input));
    if (clash != written.end()) refuse_to_replace(*clash->second, role, input);
  }
  for (const OutputFile& output : outputs) {
    if (holds_exported_program(output.path)) refuse_to_replace(output, "model", output.path);
  }
}

}  // namespace taper
