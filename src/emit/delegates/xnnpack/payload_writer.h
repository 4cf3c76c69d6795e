#pragma once

#include <functional>

#include "emit/delegator.h"

namespace taper::emit::xnnpack {

using Warn = std::function<void(std::string)>;

/// Stores the payload and the constants of a stage, all of whose nodes XNNPACK takes.
emit::DelegateCall write_payload(const Graph& graph, const Stage& stage, emit::DataPool& data,
                                 const Warn& warn);

}  // namespace taper::emit::xnnpack
