#include "tools/download/download.h"

#include <algorithm>
#include <cctype>
#include <climits>
#include <cstdlib>

#include "base/check.h"
#include "tools/download/hub.h"
#include "tools/download/progress.h"
#include "tools/download/s3.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper {
namespace {

namespace fs = std::filesystem;
using namespace download;

/// A URL's scheme in lower case, or "" for a path.
std::string scheme_of(const std::string& path_or_url) {
  const size_t end = path_or_url.find("://");
  const std::string scheme = path_or_url.substr(0, end == std::string::npos ? 0 : end);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0; };
  return std::ranges::all_of(scheme, is_plain) ? text::lowered(scheme) : "";
}

/// The last part of a path, made fit to be both a file's name and a part of messages.
std::string file_name(const std::string& path) {
  const std::string name = text::printable(path.substr(path.rfind('/') + 1));
  const bool is_usable = !name.empty() && name != "." && name != ".." && name.size() <= NAME_MAX;
  return is_usable ? name : "download";
}

void fetch_from_web(const std::string& url, const Transfer& transfer) {
  const Response response = transfer.get({url});
  if (!response.has_file) reject(response);
}

}  // namespace

Downloads::~Downloads() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
}

fs::path Downloads::new_subfolder() {
  if (folder_.empty()) {
    signals_.emplace();
    const fs::path parent = environment({"TMPDIR"}, "/tmp");
    std::string name = parent / "taper-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail_with_errno("make a folder in", parent.native());
    folder_ = name;
  }
  // Two URLs may end in the same name.
  fs::path subfolder = folder_ / std::to_string(++count_);
  fs::create_directory(subfolder);
  return subfolder;
}

fs::path Downloads::fetch(const std::string& path_or_url) {
  const std::string scheme = scheme_of(path_or_url);
  if (scheme.empty()) return path_or_url;
  const std::string& url = path_or_url;
  const std::string location = url.substr(scheme.size() + 3);
  const bool is_service = scheme == "hf" || scheme == "s3";
  try {
    if (!is_service && scheme != "https" && scheme != "http")
      fail(ErrorKind::InvalidArgument, "taper takes https://, http://, hf:// and s3:// URLs");
    const std::string name = file_name(is_service ? location : unescape(Url::parse(url).path));
    fs::path path = new_subfolder() / name;
    PartialFile file(path);
    Progress progress(name);
    const Transfer transfer(file, [&](int64_t received, int64_t total) {
      if (signals_->any_came()) fail(ErrorKind::Io, "it was interrupted");
      progress.update(received, total);
    });
    if (scheme == "hf") fetch_from_hub(location, transfer);
    if (scheme == "s3") fetch_from_s3(location, transfer);
    if (!is_service) fetch_from_web(url, transfer);
    file.close();
    return path;
  } catch (const Error& error) {
    // A server's words must stay on their line.
    const std::string message = fmt::format(
        "cannot download {}: {}", is_service ? url : without_secrets(url), error.message());
    throw Error(error.kind(), text::printable(message), "", error.help());
  }
}

}  // namespace taper
