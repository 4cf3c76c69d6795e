#pragma once

#include <string>

#include "base/memory.h"
#include "listing/listing.h"

namespace taper::listing {

/// Lists a `.pt2`. Its instructions are its calls, numbered as the origins of a loaded one are.
Listing list_pt2(const Bytes& file, const std::string& name);

}  // namespace taper::listing
