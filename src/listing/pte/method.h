#pragma once

#include "formats/ptd.h"
#include "formats/source_info.h"
#include "listing/ledger.h"
#include "listing/listing.h"

namespace taper::listing {

/// A node for each of a method's inputs, instructions and outputs, and for what its delegates hold.
Graph list_method(const pte::Program& program, const ptd::Weights& external, const pte::Plan& plan,
                  const MethodSource& source, Ledger& ledger);

}  // namespace taper::listing
