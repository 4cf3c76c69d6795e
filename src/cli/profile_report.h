#pragma once

#include "cli/json.h"
#include "tools/profile/profile.h"

namespace taper::cli {

/// The slowest rows of each list, and one for the rest.
std::string profile_text(const profile::Profile& profile);
/// Every row.
Json to_json(const profile::Profile& profile);

}  // namespace taper::cli
