// The contents of each backend's payload. These take the delegate's inputs, and return its outputs.
#pragma once

#include <span>

#include "formats/vulkan.h"
#include "formats/xnnpack.h"
#include "listing/pte/payload_editor.h"

namespace taper::listing {

std::vector<Operand> list_payload(const xnn::Payload& payload, const pte::Instruction& call,
                                  std::span<const Operand> inputs, PayloadEditor& editor);
std::vector<Operand> list_payload(const vk::Payload& payload, const pte::Instruction& call,
                                  std::span<const Operand> inputs, PayloadEditor& editor);
/// For a payload that cannot be read back, what the compiler put into it.
std::vector<Operand> list_payload(const Outline& outline, const pte::Instruction& call,
                                  std::span<const Operand> inputs, PayloadEditor& editor);

}  // namespace taper::listing
