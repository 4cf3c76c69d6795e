#pragma once

#include "formats/vulkan.h"

namespace taper::emit::vulkan {

/// Lets tensors whose lifetimes do not overlap share GPU memory. Constants, and what is packed
/// from them, keep their own.
void assign_memory_objects(vk::Payload& payload);

}  // namespace taper::emit::vulkan
