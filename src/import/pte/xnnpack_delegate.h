#pragma once

#include "formats/xnnpack.h"
#include "import/pte/slots.h"

namespace taper {

/// Throws unless the call has the payload's inputs, and then its outputs.
void require_arguments(const xnn::Payload& payload, const pte::Instruction& call);

/// The sizes of each value that is no constant, when the call's inputs are at their largest.
std::map<xnn::ValueId, Dims> largest_sizes(const xnn::Payload& payload, const pte::Plan& plan,
                                           const pte::Instruction& call);

using OriginsOfNode = std::function<Origins(std::string_view name, int64_t debug_handle)>;

/// Adds the payload's nodes to the graph. An error that is no `VaryingSize` is placed at its node.
void call_xnnpack(const xnn::Payload& payload, const pte::Instruction& call,
                  const OriginsOfNode& origins_of, const ValueSources& noted, Builder& builder,
                  Slots& slots);

}  // namespace taper
