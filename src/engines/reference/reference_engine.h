#pragma once

#include <memory>

#include "engines/engine.h"

namespace taper {

/// Runs every primitive, slowly and precisely, on one thread.
std::unique_ptr<Engine> make_reference_engine();

}  // namespace taper
