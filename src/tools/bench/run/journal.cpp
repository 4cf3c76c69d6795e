#include "tools/bench/run/journal.h"

#include <unistd.h>

#include <fstream>

#include "base/check.h"

namespace taper::bench {

Journal::Journal(const std::filesystem::path& path) : file_(path) {
  if (!file_.try_lock()) {
    throw Error(ErrorKind::Io, fmt::format("another run is writing {}", path.native()), "",
                "give each run a -o of its own");
  }
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    // A line that a kill cut short is ended, and passed over.
    if (lines.eof()) write("\n");
    take(Json::parse(line, nullptr, false));
  }
}

Journal::~Journal() {
  if (by_id_.empty()) unlink(file_.path().c_str());
}

std::vector<Json> Journal::reports(const Entry& entry, const std::string& fingerprint) const {
  const auto found = by_id_.find(entry.id());
  if (found == by_id_.end() || found->second.fingerprint != fingerprint) return {};
  return found->second.reports;
}

void Journal::add(const Entry& entry, const std::string& fingerprint, const Json& report) {
  const Json line = Json::array({entry.id(), fingerprint, report});
  write(json_text(line));
  take(line);
}

void Journal::drop(const std::vector<Entry>& entries) {
  std::string lines;
  for (const Entry& entry : entries) {
    if (by_id_.erase(entry.id()) > 0) lines += json_text(Json::array({entry.id()}));
  }
  write(lines);
}

void Journal::take(const Json& line) {
  if (!line.is_array() || line.empty() || !line[0].is_string()) return;
  if (line.size() == 1) by_id_.erase(line[0].get<std::string>());
  if (line.size() != 3 || !line[1].is_string() || !line[2].contains("median_ms")) return;
  Measured& measured = by_id_[line[0]];
  if (measured.fingerprint != line[1].get<std::string>()) measured = {line[1], {}};
  measured.reports.push_back(line[2]);
}

void Journal::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = ::write(file_.descriptor(), text.data(), text.size());
    if (written < 0) fail_with_errno("write", file_.path().native());
    text.remove_prefix(written);
  }
  if (fdatasync(file_.descriptor()) != 0) fail_with_errno("write", file_.path().native());
}

}  // namespace taper::bench
