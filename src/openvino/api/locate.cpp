#include "openvino/api/locate.h"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <sstream>
#include <vector>

#include "base/check.h"

namespace taper::openvino {
namespace {

namespace fs = std::filesystem;

constexpr const char* kName = "libopenvino_c.so";

/// The script does not import the package, which would send telemetry, nor look in the current
/// folder.
constexpr const char* kAskPython =
    "python3 -c 'import sys; sys.path = [p for p in sys.path if p]; import importlib.util; "
    "print(importlib.util.find_spec(\"openvino\").submodule_search_locations[0], end=\"\")' "
    "</dev/null 2>/dev/null";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<fs::path> entries_starting(std::string_view prefix, const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().filename().native().starts_with(prefix)) found.push_back(entry.path());
  }
  return found;
}

/// A wheel has the library only under a name with its version, which the loader cannot guess.
std::optional<fs::path> library_in(const fs::path& folder) {
  const std::vector<fs::path> found = entries_starting(kName, folder);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::optional<fs::path> on_loader_path() {
  std::istringstream folders(variable("LD_LIBRARY_PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto found = library_in(folder)) return found;
  }
  if (dlopen(kName, RTLD_LAZY | RTLD_LOCAL) != nullptr) return kName;
  return std::nullopt;
}

std::optional<fs::path> in_wheel() {
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const fs::path root = variable(name);
    if (root.empty()) continue;
    for (const fs::path& python : entries_starting("python3", root / "lib")) {
      if (auto found = library_in(python / "site-packages/openvino/libs")) return found;
    }
  }
  // Only Python knows where a version manager or `pip install --user` has put packages.
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(popen(kAskPython, "re"), pclose);
  std::array<char, PATH_MAX> package{};
  if (!answer || std::fread(package.data(), 1, package.size() - 1, answer.get()) == 0)
    return std::nullopt;
  return library_in(fs::path(package.data()) / "libs");
}

}  // namespace

std::string locate_library() {
  if (const std::string given = variable("OPENVINO_LIB_PATH"); !given.empty())
    return library_in(given).value_or(given);
  if (const auto found = on_loader_path()) return *found;
  if (const auto found = in_wheel()) return *found;
  throw Error(ErrorKind::Device, "OpenVINO is not installed", "", std::string(kHowToInstall));
}

}  // namespace taper::openvino
