#pragma once

#include <functional>
#include <memory>

#include "engines/engine.h"
#include "engines/openvino/runner.h"

namespace taper::openvino {

/// For a graph of opaque nodes and their results. `carried` is as for `Engine::prepare`.
std::unique_ptr<Executable> make_executable(const Graph& graph, int64_t carried,
                                            const std::function<Runner&(const Node&)>& runner_of);

}  // namespace taper::openvino
