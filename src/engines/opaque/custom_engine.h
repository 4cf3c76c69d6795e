#pragma once

#include <memory>

#include "engines/engine.h"
#include "taper/operators.h"

namespace taper {

/// Runs each `CustomCall` with the application's kernel, and nothing else.
std::unique_ptr<Engine> make_custom_engine(Operators operators);

/// Throws, and says what to do, if the graph or a body in it calls an operator that has no kernel.
void require_kernels(const Graph& graph, const Operators& operators);

}  // namespace taper
