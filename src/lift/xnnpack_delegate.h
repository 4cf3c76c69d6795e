#pragma once

#include "formats/xnnpack.h"
#include "lift/slots.h"

namespace taper {

/// Throws unless the call has the payload's inputs, and then its outputs.
void require_arguments(const xnn::Payload& payload, const pte::Instruction& call);

/// Adds the payload's nodes to the graph. An error that is no `VaryingSize` is placed at its node.
void call_xnnpack(const xnn::Payload& payload, const pte::Instruction& call, int64_t instruction,
                  Builder& builder, Slots& slots);

}  // namespace taper
