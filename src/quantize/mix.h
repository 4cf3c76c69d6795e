// Chooses which weights get more bits.
#pragma once

#include "quantize/recipe.h"

namespace taper {

/// The error of the model that a recipe makes.
using ErrorOf = std::function<double(const Recipe&)>;

/// The most runs in which sensitivities are measured for a choice of formats.
inline constexpr size_t kMostProbes = 64;

/// For each weight, the square of the model's error for each unit of `noise_of`.
using Sensitivities = std::vector<double>;

/// Runs the model with only a few weights rounded, about `probes` times. Those of one probe are
/// neighbors of one shape, and count as equally sensitive. `progress` gets the share that is done.
Sensitivities measure_sensitivities(const std::vector<Weight>& weights, const Recipe& recipe,
                                    size_t probes, const ErrorOf& error_of,
                                    const std::function<void(double)>& progress);

/// Gives 8 bits to each tied embedding, whose errors go straight into the scores, and for a little
/// more room to the 4-bit weights that gain most for their size.
void widen_weakest(const std::vector<Weight>& weights, Recipe& recipe);

struct CulpritRule {
  double room;   ///< By how much all the weights may grow.
  double share;  ///< Of the squared error, from which a weight is a culprit.
};

/// Gives 16 bits, and so wider activations too, to the few small weights that each cause a good
/// part of `error`. Returns whether there were any.
bool widen_culprits(double error, const CulpritRule& rule, const std::vector<Weight>& weights,
                    const Target& target, const ErrorOf& error_of, Recipe& recipe,
                    const std::function<void(double)>& progress);

/// Widens weights, those first that gain most for their size, and as few as it finds to keep the
/// error within `limit`. If no mix does, all end as they were in the model.
void widen_until_within(double limit, const std::vector<Weight>& weights,
                        const Sensitivities& sensitivities, const Target& target,
                        const ErrorOf& error_of, Recipe& recipe,
                        const std::function<void(double)>& progress);

}  // namespace taper
