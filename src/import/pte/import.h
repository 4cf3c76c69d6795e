#pragma once

#include "formats/ptd.h"
#include "formats/pte.h"
#include "graph/model.h"

namespace taper {

/// Turns each method of a stored program back into a graph, with its Vulkan payloads inlined.
/// Weights stay in their files.
Model import_pte(const pte::Program& program, const ptd::Weights& external = {});

}  // namespace taper
