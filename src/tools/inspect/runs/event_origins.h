#pragma once

#include <span>
#include <string_view>

#include "tools/listing/listing.h"

namespace taper::inspect {

/// Whether a call is a convolution or a matmul. XNNPACK runs one kernel for each.
bool is_gemm(const listing::Node& call);
bool is_gemm_kernel(std::string_view event);

/// Gives the nodes of a delegate's events, which are in order of execution, as much of a source as
/// is certain. `calls` are those that a record says were delegated to it, in ascending order.
///
/// XNNPACK names no call, but a GEMM must run after those that it depends on. Any other event
/// has what all of the delegate's calls have in common.
void give_origins(listing::Graph& graph, listing::Index delegate,
                  std::span<const listing::Index> calls, std::span<const listing::Index> events);

}  // namespace taper::inspect
