// Which of a delegate's calls each of XNNPACK's kernels ran. Their events do not say.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/etdump.h"
#include "listing/listing.h"

namespace taper::inspect {

/// Whether it is a convolution or a matmul. XNNPACK runs one kernel for each.
bool is_gemm(const listing::Node& call);
bool is_gemm_kernel(const etdump::Event& event);

/// For each event, the calls that it is one of, or none if nothing is known. `calls` ascend.
///
/// XNNPACK fuses, drops and adds nodes, but keeps their order. So where it ran as many kernels of a
/// family as it was given calls, they pair up. ExecuTorch's records do not have the payload's
/// order, and there only the dataflow tells calls apart.
std::vector<std::vector<listing::Index>> match_kernels(const listing::Graph& graph,
                                                       std::span<const listing::Index> calls,
                                                       std::span<const etdump::Event> events);

}  // namespace taper::inspect
