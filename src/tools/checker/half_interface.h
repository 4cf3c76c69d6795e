// Lets float32 sources and arrays stand beside a program whose inputs and outputs have 16 bits.
#pragma once

#include "taper/runtime.h"
#include "tools/checker/trials.h"

namespace taper::checker {

/// The source, with one method taking and giving 16-bit floats wherever `program` does so and it
/// has float32. It still computes in float32.
Program with_interface_of(const Method& program, const Program& source, size_t method);

/// Rounds the float32 inputs and expected outputs for which the program has 16-bit floats.
void round_to_interface(const Method& program, Trial& trial);

}  // namespace taper::checker
