#pragma once

#include "quantize/recipe.h"
#include "quantize/samples.h"

namespace taper {

/// Rounds each weight against the inputs that its layers get from the samples. It goes over the
/// model a few layers at a time, with those before them already rounded. A weight whose inputs it
/// cannot see keeps its treatment in `uncalibrated`. `progress` gets the share that is done.
Recipe calibrate(const Method& method, const Samples& samples, const std::vector<Weight>& weights,
                 const Recipe& uncalibrated, const Target& target, ThreadPool& pool,
                 const std::function<void(double)>& progress);

}  // namespace taper
