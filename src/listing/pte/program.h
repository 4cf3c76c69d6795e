#pragma once

#include <string>

#include "formats/ptd.h"
#include "listing/listing.h"

namespace taper::listing {

/// Lists a `.pte` or a `.bpte`.
Listing list_pte(const Bytes& file, const std::string& name, const ptd::Weights& external,
                 Checksums checksums);

}  // namespace taper::listing
