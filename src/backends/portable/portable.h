// The backend that writes calls to ExecuTorch's portable kernels.
#pragma once

#include "backends/portable/data_pool.h"
#include "formats/pte.h"
#include "formats/source_info.h"
#include "graph/model.h"

namespace taper::portable {

/// Rewrites the graph until each node is constant or has a portable kernel.
Graph lower(Graph graph);

struct EmittedMethod {
  pte::Plan plan;
  MethodSource source;
};

/// Throws, naming the source line, for a node that stock ExecuTorch could not run.
EmittedMethod emit(const Method& method, DataPool& data);

}  // namespace taper::portable
