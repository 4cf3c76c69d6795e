#pragma once

#include <functional>
#include <memory>
#include <span>

#include "engines/engine.h"

namespace taper {

/// Runs one `Opaque`. It gets the addresses of the node's operands and then of its results, which
/// are all contiguous.
using OpaqueKernel = std::function<void(std::span<const void* const>, std::vector<Event>*)>;

/// For a graph of `Opaque` nodes and their results alone. `carried` is as for `Engine::prepare`.
std::unique_ptr<Executable> make_opaque_executable(
    const Graph& graph, int64_t carried, const std::function<OpaqueKernel(NodeId)>& kernel_of);

/// The types of an `Opaque`'s operands, and then of its results.
std::vector<TensorType> argument_types(const Graph& graph, NodeId opaque);

}  // namespace taper
