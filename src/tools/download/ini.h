#pragma once

#include <map>
#include <string>

namespace taper::download {

/// A setting that is indented under another is named by both, as in "s3.endpoint_url".
using Section = std::map<std::string, std::string>;
using Sections = std::map<std::string, Section>;

/// Reads an INI file, or nothing if it is absent. In AWS's files settings nest by indentation,
/// which INI libraries discard.
Sections read_sections(const std::string& path);

}  // namespace taper::download
