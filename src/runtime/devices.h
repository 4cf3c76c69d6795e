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

/// With a device and a number of threads. The default device is a hardware GPU for a model that is
/// meant for one, if there is one, and else the CPU.
SessionOptions with_defaults(SessionOptions options, const Model& model);

/// The engines that serve a device, and the model's payloads. The options come from
/// `with_defaults`.
Engines open_engines(const SessionOptions& options, const Model& model);

}  // namespace taper
