#pragma once

#include "formats/pte.h"
#include "graph/model.h"

namespace taper {

/// Turns each method of a stored program back into a graph. Weights stay in the file.
Model lift(const pte::Program& program);

}  // namespace taper
