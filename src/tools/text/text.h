// Text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace taper::text {

/// Text from a file, with control characters and invalid UTF-8 spelled as escapes, so that it stays
/// on its line and cannot steer the terminal.
std::string printable(std::string_view text);

std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");
/// The text with its ASCII letters in lower case.
std::string lowered(std::string_view text);

// These take printable text, and count the cells that a terminal gives it.

int64_t width_of(std::string_view text);
/// At most `width` cells, ending in an ellipsis if anything was cut.
std::string shorten(std::string_view text, int64_t width);
/// Likewise, but it keeps the end.
std::string shorten_start(std::string_view text, int64_t width);
/// Lines of at most `width` cells, broken at spaces where there are any.
std::vector<std::string> wrap(std::string_view text, int64_t width);

/// A line that a POSIX shell splits into exactly these words.
std::string shell_command(const std::vector<std::string>& words);

/// What to say about a word that is not among the valid ones: the nearest, and all if they are few.
std::string suggestion(std::string_view word, std::vector<std::string> valid);

/// Such as "1.5 MiB".
std::string byte_text(int64_t bytes);

}  // namespace taper::text
