#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.h"
#include "taper/runtime.h"

namespace taper {

/// In order of preference. The last takes every node.
using Engines = std::vector<std::unique_ptr<Engine>>;

/// A hardware GPU for a model that is meant for one, if there is one, and else the CPU.
std::string default_device(const Model& model);

/// The engines that serve a device. The options must name it, and give the number of threads.
Engines open_engines(const SessionOptions& options);

}  // namespace taper
