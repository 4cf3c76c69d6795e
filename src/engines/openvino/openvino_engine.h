#pragma once

#include <memory>
#include <optional>

#include "engines/engine.h"
#include "openvino/api/target.h"

namespace taper {

/// An engine that runs payloads, and opens OpenVINO only if it meets one. With a target, it also
/// makes payloads of all that OpenVINO takes.
std::unique_ptr<Engine> make_openvino_engine(int threads,
                                             std::optional<openvino::Target> target = {});

}  // namespace taper
