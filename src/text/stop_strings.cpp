#include "text/stop_strings.h"

#include <algorithm>

#include "base/check.h"

namespace taper::text {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) fail(ErrorKind::InvalidArgument, "a stop string is empty");
    // It could match within a character.
    if ((stop[0] & 0xc0) == 0x80) fail(ErrorKind::InvalidArgument, "a stop string is not UTF-8");
  }
}

std::string StopStrings::add(std::string_view piece) {
  if (has_stopped_) return "";
  std::string text = flush().append(piece);
  size_t end = std::string::npos;
  for (const std::string& stop : stops_) end = std::min(end, text.find(stop));
  has_stopped_ = end != std::string::npos;
  if (!has_stopped_) {
    const auto may_start = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(text).substr(end));
    };
    for (end = 0; end < text.size() && std::ranges::none_of(stops_, may_start);) ++end;
    held_ = text.substr(end);
  }
  text.resize(end);
  return text;
}

}  // namespace taper::text
