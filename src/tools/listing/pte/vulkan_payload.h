#pragma once

#include <vector>

#include "formats/vulkan.h"
#include "tools/listing/pte/method_context.h"

namespace taper::listing {

/// Adds the payload's calls and constants below the node `delegate`, and returns its outputs.
std::vector<Operand> list_payload(const MethodContext& context, const vk::Payload& payload,
                                  Index delegate, const std::vector<Operand>& inputs);

}  // namespace taper::listing
