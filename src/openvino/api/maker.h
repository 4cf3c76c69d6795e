// A payload loads only in the OpenVINO that made it, and on a CPU of the same instruction set.
#pragma once

#include "openvino/api/core.h"

namespace taper::openvino {

/// Throws, naming both, if the payload shows that another version or instruction set made it.
void require_same_maker(const Bytes& saved, const Target& target);

}  // namespace taper::openvino
