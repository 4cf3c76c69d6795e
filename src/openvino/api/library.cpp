#include "openvino/api/library.h"

#include <memory>
#include <sstream>
#include <utility>

#include "base/check.h"
#include "openvino/api/locate.h"

namespace taper::openvino::c {
namespace {

/// Each layer that an exception passes through adds a line with its own place in OpenVINO's source.
std::string without_places(const std::string& message) {
  std::istringstream lines(message);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    const bool is_place = line.starts_with("Exception from ") || line.starts_with("Check '");
    if (!line.empty() && !is_place) kept += (kept.empty() ? "" : " ") + line;
  }
  return kept.empty() ? message : kept;
}

}  // namespace

std::string supported_version(const SharedLibrary& file) {
  // Older versions number the element types differently.
  constexpr std::pair kOldest = {2025, 1};
  Status (*const get)(Version*) = file.function("ov_get_openvino_version");
  void (*const release)(Version*) = file.function("ov_version_free");
  Version reported{};
  if (get(&reported) != 0) fail(ErrorKind::Device, "OpenVINO cannot tell its version");
  std::string version = reported.build;
  release(&reported);
  version = version.substr(0, version.find('-'));

  std::pair<int, int> number;
  char dot = 0;
  if (std::istringstream(version) >> number.first >> dot >> number.second && number < kOldest) {
    throw Error(ErrorKind::Device,
                fmt::format("OpenVINO {} is too old: taper needs {}.{} or later", version,
                            kOldest.first, kOldest.second),
                "", "pip install --upgrade openvino, or set OPENVINO_LIB_PATH to a newer library");
  }
  return version;
}

const Library& ov() {
  static const Library library{{locate_library().c_str(), std::string(kHowToInstall)}};
  return library;
}

void expect(Status status, std::string_view action) {
  if (status == 0) return;
  const std::unique_ptr<const char, void (*)(const char*)> reason(ov().get_last_err_msg(),
                                                                  ov().free);
  fail(ErrorKind::Device, "OpenVINO cannot {}: {}", action,
       reason ? without_places(reason.get()) : fmt::format("status {}", status));
}

}  // namespace taper::openvino::c
