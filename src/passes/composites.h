#pragma once

#include "graph/graph.h"

namespace taper {

/// Whether the engine that runs a graph has kernels for graph/fused_primitives.h.
enum class FusedKernels : uint8_t { No, Yes };

/// Replaces each `Composite`, in bodies too: by the primitive that it stands for if the engine has
/// that, and else by its definition.
Graph resolve_composites(Graph graph, FusedKernels kernels);

}  // namespace taper
