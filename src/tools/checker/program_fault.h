#pragma once

#include "tools/checker/fault.h"

namespace taper::checker {

/// Finds the first node at which a program departs from its source, both on the reference engine.
///
/// It goes by values alone, so it needs no names or debug handles, and sees through whatever
/// another compiler decomposed, folded or delegated. A value of the program that the source has too
/// is replaced by the source's, so that no rounding is inherited. The wrong outputs then lead back,
/// through values that only one side has, to where the two part.
///
/// Each of the `tolerances` is tried in turn, until one leaves an output wrong.
std::optional<Fault> find_departure(Tracer& program, std::span<const Call> calls,
                                    const Trace& source, const std::vector<double>& tolerances);

}  // namespace taper::checker
