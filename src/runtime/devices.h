#pragma once

#include <functional>

#include "engines/engine.h"
#include "taper/runtime.h"

namespace taper {

/// Opens the engines of one session.
using EngineFactory = std::function<Engines()>;

/// The GPUs that a driver has and taper cannot use. A description gives the reason.
std::vector<DeviceInfo> refused_devices();

/// With a device and a number of threads. The default device is a hardware GPU for a model that is
/// meant for one, if there is one, and else the CPU.
SessionOptions with_defaults(SessionOptions options, const Model& model);

/// For the engines that serve a device, the program's payloads and its custom operators. All that
/// it opens share one thread pool. The options come from `with_defaults`.
EngineFactory engine_factory(const Program& program, const SessionOptions& options);

}  // namespace taper
