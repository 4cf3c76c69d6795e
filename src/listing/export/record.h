#pragma once

#include <string>

#include "base/memory.h"
#include "listing/listing.h"

namespace taper::listing {

/// The graphs of its methods come first, under the methods' names. Only they have sites.
Listing list_etrecord(const Bytes& file, const std::string& name);

}  // namespace taper::listing
