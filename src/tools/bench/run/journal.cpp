#include "tools/bench/run/journal.h"

#include <unistd.h>

#include <fstream>

#include "base/check.h"

namespace taper::bench {

Journal::Journal(std::filesystem::path path, bool starts_afresh)
    : path_(std::move(path)), file_(path_) {
  if (!file_.try_lock()) {
    throw Error(ErrorKind::Io, fmt::format("another run is writing {}", path_.native()), "",
                "give each shard a -o of its own");
  }
  if (starts_afresh) std::filesystem::resize_file(path_, 0);
  std::ifstream lines(path_);
  for (std::string line; std::getline(lines, line);) {
    // A line that a kill cut short is ended, and passed over.
    if (lines.eof()) write("\n");
    const Json pair = Json::parse(line, nullptr, false);
    if (pair.is_array() && pair.size() == 2 && pair[0].is_string())
      steps_[pair[0]].push_back(pair[1]);
  }
}

void Journal::add(const std::string& key, Json step) {
  write(json_text(Json::array({key, step})));
  steps_[key].push_back(std::move(step));
}

void Journal::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = ::write(file_.descriptor(), text.data(), text.size());
    if (written < 0) fail_with_errno("write", path_.native());
    text.remove_prefix(written);
  }
  if (fdatasync(file_.descriptor()) != 0) fail_with_errno("write", path_.native());
}

}  // namespace taper::bench
