#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engines/engine.h"

namespace taper {

/// The engines that serve a device, in order of preference. The last takes every node.
std::vector<std::unique_ptr<Engine>> open_engines(std::string_view device, int threads);

}  // namespace taper
