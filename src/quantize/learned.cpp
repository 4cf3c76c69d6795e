#include "quantize/learned.h"

#include <algorithm>
#include <cmath>

#include "quantize/round_weights.h"

namespace taper {
namespace {

/// A shorter line may follow a formula by chance.
constexpr int64_t kShortestLine = 16;
constexpr int64_t kSampledLines = 64;

/// Any sinusoid has x[k - 1] + x[k + 1] = c x[k] for some c, and nearly so under a smooth window.
/// For noise, the best c leaves twice the line's energy.
bool is_wave(std::span<const double> line) {
  double energy = 0;
  double neighbors = 0;
  double both = 0;
  for (size_t k = 1; k + 1 < line.size(); ++k) {
    const double beside = line[k - 1] + line[k + 1];
    energy += line[k] * line[k];
    neighbors += beside * beside;
    both += beside * line[k];
  }
  return energy > 0 && neighbors - (both * both / energy) < 0.02 * energy;
}

/// Pruning leaves zeros too, but scatters the rest.
bool is_band(std::span<const double> line) {
  const auto is_set = [](double x) { return x != 0; };
  const auto end = std::find_if(line.rbegin(), line.rend(), is_set).base();
  return 2 * (end - std::ranges::find_if(line, is_set)) <= std::ssize(line);
}

/// Whether most lines along an axis do, of those that are not all zeros.
bool follows_formula(const Tensor& matrix, int64_t axis) {
  if (matrix.shape()[axis] < kShortestLine) return false;
  const std::span<const float> values = matrix.values<float>();
  const int64_t count = matrix.shape()[1 - axis];
  const int64_t samples = std::min(count, kSampledLines);
  std::vector<double> line(matrix.shape()[axis]);
  int64_t votes = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t first = sample * count / samples * matrix.strides()[1 - axis];
    for (int64_t k = 0; k < std::ssize(line); ++k)
      line[k] = values[first + (k * matrix.strides()[axis])];
    if (std::ranges::any_of(line, [](double x) { return x != 0; }))
      votes += is_wave(line) || is_band(line) ? 1 : -1;
  }
  return votes > 0;
}

}  // namespace

bool looks_learned(const Tensor& matrix) {
  const std::span<const float> values = matrix.values<float>();
  const float largest = largest_magnitude(values);
  const auto any = [&](auto holds) { return std::ranges::any_of(values, holds); };
  return std::isfinite(largest) && any([](float x) { return x < 0; }) &&
         any([](float x) { return x > 0; }) && any([](float x) { return x != std::trunc(x); }) &&
         any([&](float x) { return x != 0 && std::abs(x) != largest; }) &&
         !follows_formula(matrix, 0) && !follows_formula(matrix, 1);
}

bool has_mixed_units(const Tensor& matrix, int64_t inputs) {
  // An input this many times the others takes over half of their 7 bits.
  constexpr double kLargestRatio = 12;
  const std::span<const float> values = matrix.values<float>();
  const int64_t taps = matrix.shape()[1] / inputs;
  std::vector<double> energies(inputs);
  for (int64_t k = 0; k < std::ssize(values); ++k)
    energies[k / taps % inputs] += double{values[k]} * values[k];
  std::erase(energies, 0);
  std::ranges::sort(energies);
  const double typical = energies[energies.size() / 2];
  return std::max(typical / energies.front(), energies.back() / typical) >
         kLargestRatio * kLargestRatio;
}

}  // namespace taper
