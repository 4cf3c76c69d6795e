// Text other than tables. It may hold any bytes, and becomes printable lines that fit `width`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "listing/listing.h"

namespace taper::inspect {

/// Names and their texts side by side. Texts are wrapped, and empty ones are left out.
std::string field_list(std::span<const listing::Field> fields, int64_t width);
std::string paragraph(std::string_view text, int64_t width, int64_t indent = 0);
/// A blank line, a title and a body, unless that is empty.
std::string section(std::string_view title, const std::string& body, int64_t width);

/// Such as "1 node" or "2 nodes".
std::string counted(int64_t count, std::string_view noun);

}  // namespace taper::inspect
