#pragma once

#include <functional>

#include "backends/portable/delegator.h"

namespace taper::xnnpack {

using Warn = std::function<void(std::string)>;

/// Stores the payload and the constants of a stage, all of whose nodes XNNPACK takes.
portable::DelegateCall write_payload(const Graph& graph, const Stage& stage,
                                     portable::DataPool& data, const Warn& warn);

}  // namespace taper::xnnpack
