#include "quantize/mix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <queue>

#include "base/elements.h"
#include "base/integers.h"

namespace taper {
namespace {

/// By how much a few wider weights may make all those of 4 bits grow.
constexpr double kSpareRoom = 0.02;

/// One weight's move to its next format.
struct Widening {
  double gain_per_byte;
  size_t weight;
  WeightFormat format;
  int64_t bytes;

  auto operator<=>(const Widening&) const = default;
};

Widening widening(const std::vector<Weight>& weights, const Sensitivities& sensitivities,
                  const Recipe& recipe, size_t k, WeightFormat from, WeightFormat to) {
  const int64_t bytes =
      byte_count(weights[k], recipe[k], to) - byte_count(weights[k], recipe[k], from);
  const double gain = sensitivities[k] * (noise_of(recipe[k], from) - noise_of(recipe[k], to));
  return {gain / static_cast<double>(std::max<int64_t>(bytes, 1)), k, to, bytes};
}

WeightFormat next_format(const Weight& weight, WeightFormat from, const Target& target) {
  const auto to = static_cast<WeightFormat>(static_cast<int>(from) + 1);
  const bool saves_nothing =
      target.is_xnnpack || weight.stored_bytes <= 2 * weight.rows * weight.columns;
  return to == WeightFormat::Half && saves_nothing ? WeightFormat::Original : to;
}

/// Every move up to the original formats, in the order in which they pay.
std::vector<Widening> all_widenings(const std::vector<Weight>& weights,
                                    const Sensitivities& sensitivities, const Target& target,
                                    const Recipe& recipe) {
  std::priority_queue<Widening> next;
  const auto offer = [&](size_t k, WeightFormat from) {
    if (from == WeightFormat::Original) return;
    next.push(
        widening(weights, sensitivities, recipe, k, from, next_format(weights[k], from, target)));
  };
  for (size_t k = 0; k < recipe.size(); ++k) offer(k, recipe[k].format);
  std::vector<Widening> order;
  while (!next.empty()) {
    order.push_back(next.top());
    next.pop();
    offer(order.back().weight, order.back().format);
  }
  return order;
}

/// Makes the weights that are to have 16 bits. One that is too large for those stays as it was.
void make_halves(const std::vector<Weight>& weights, Recipe& recipe) {
  for (size_t k = 0; k < recipe.size(); ++k) {
    Treatment& treatment = recipe[k];
    if (treatment.format != WeightFormat::Half) continue;
    const std::vector<float> values =
        widen<float>(smoothed(weights[k].matrix(), treatment.smoothing));
    if (std::ranges::any_of(values, [](float x) { return std::abs(x) > kLargestHalf; })) {
      treatment.format = WeightFormat::Original;
    } else {
      treatment.half = narrow(values, DType::Float16, {weights[k].rows, weights[k].columns});
    }
  }
}

/// Takes the best offers that fit.
void spend(double room, std::vector<Widening> offers, Recipe& recipe) {
  std::ranges::sort(offers, std::greater());
  for (const Widening& offer : offers) {
    if (static_cast<double>(offer.bytes) > room) continue;
    room -= static_cast<double>(offer.bytes);
    recipe[offer.weight].format = offer.format;
  }
}

std::vector<std::vector<size_t>> clusters_of(const std::vector<Weight>& weights,
                                             const Recipe& recipe, size_t probes) {
  const auto kind_of = [&](size_t k) {
    return std::tuple(weights[k].rows, weights[k].columns, weights[k].layers[0].norm.has_value());
  };
  std::map<decltype(kind_of(0)), std::vector<size_t>> kinds;
  int64_t count = 0;
  for (size_t k = 0; k < recipe.size(); ++k) {
    if (recipe[k].rounded() == nullptr) continue;
    kinds[kind_of(k)].push_back(k);
    ++count;
  }
  const auto longest = static_cast<size_t>(ceil_div(count, static_cast<int64_t>(probes)));
  std::vector<std::vector<size_t>> clusters;
  for (const auto& [kind, members] : kinds) {
    for (size_t k = 0; k < members.size(); ++k) {
      if (k % longest == 0) clusters.emplace_back();
      clusters.back().push_back(members[k]);
    }
  }
  return clusters;
}

}  // namespace

Sensitivities measure_sensitivities(const std::vector<Weight>& weights, const Recipe& recipe,
                                    size_t probes, const ErrorOf& error_of,
                                    const std::function<void(double)>& progress) {
  const std::vector<std::vector<size_t>> clusters = clusters_of(weights, recipe, probes);
  Sensitivities sensitivities(weights.size());
  for (size_t index = 0; index < clusters.size(); ++index) {
    progress(static_cast<double>(index) / static_cast<double>(clusters.size()));
    Recipe probe = recipe;
    for (Treatment& treatment : probe) treatment.format = WeightFormat::Original;
    double noise = 0;
    for (const size_t k : clusters[index]) {
      probe[k].format = recipe[k].format;
      noise += noise_of(recipe[k], recipe[k].format);
    }
    const double error = std::min(error_of(probe), 1e6);  // It is infinite for a NaN.
    for (const size_t k : clusters[index]) sensitivities[k] = noise > 0 ? error * error / noise : 0;
  }
  return sensitivities;
}

void widen_weakest(const std::vector<Weight>& weights, Recipe& recipe) {
  const Sensitivities sensitivities(weights.size(), 1);
  std::vector<Widening> offers;
  double room = 0;
  for (size_t k = 0; k < recipe.size(); ++k) {
    if (recipe[k].format != WeightFormat::Int4) continue;
    if (weights[k].has(Layer::Lookup) && weights[k].has(Layer::Linear)) {
      recipe[k].format = WeightFormat::Int8;
      continue;
    }
    room += kSpareRoom * static_cast<double>(recipe[k].rounded()->byte_count());
    offers.push_back(
        widening(weights, sensitivities, recipe, k, WeightFormat::Int4, WeightFormat::Int8));
  }
  spend(room, std::move(offers), recipe);
}

bool widen_culprits(double error, const CulpritRule& rule, const std::vector<Weight>& weights,
                    const Target& target, const ErrorOf& error_of, Recipe& recipe,
                    const std::function<void(double)>& progress) {
  double room = 0;
  for (size_t k = 0; k < recipe.size(); ++k)
    room += rule.room * static_cast<double>(byte_count(weights[k], recipe[k], recipe[k].format));
  const auto offer_for = [&](size_t k, const Sensitivities& sensitivities) {
    return widening(weights, sensitivities, recipe, k, WeightFormat::Int8,
                    next_format(weights[k], WeightFormat::Int8, target));
  };
  Sensitivities sensitivities(weights.size());
  Recipe suspects = recipe;
  for (size_t k = 0; k < recipe.size(); ++k) {
    if (recipe[k].format != WeightFormat::Int8 ||
        static_cast<double>(offer_for(k, sensitivities).bytes) > room)
      suspects[k].format = WeightFormat::Original;
  }
  sensitivities = measure_sensitivities(weights, suspects, kMostProbes, error_of, progress);
  std::vector<Widening> offers;
  for (size_t k = 0; k < recipe.size(); ++k) {
    if (sensitivities[k] * noise_of(recipe[k], WeightFormat::Int8) > rule.share * error * error)
      offers.push_back(offer_for(k, sensitivities));
  }
  spend(room, offers, recipe);
  make_halves(weights, recipe);
  return !offers.empty();
}

void widen_until_within(double limit, const std::vector<Weight>& weights,
                        const Sensitivities& sensitivities, const Target& target,
                        const ErrorOf& error_of, Recipe& recipe,
                        const std::function<void(double)>& progress) {
  const std::vector<Widening> order = all_widenings(weights, sensitivities, target, recipe);
  const auto after = [&](size_t steps) {
    Recipe wider = recipe;
    for (const Widening& step : std::span(order).first(steps))
      wider[step.weight].format = step.format;
    make_halves(weights, wider);
    return wider;
  };
  // The error need not fall with every step, but `enough` only takes counts that were seen to pass.
  size_t enough = order.size();
  double tries = 0;
  for (size_t fewest = 0; fewest < enough;) {
    progress(tries++ / static_cast<double>(std::bit_width(order.size())));
    const size_t middle = std::midpoint(fewest, enough);
    if (error_of(after(middle)) <= limit) {
      enough = middle;
    } else {
      fewest = middle + 1;
    }
  }
  recipe = after(enough);
}

}  // namespace taper
