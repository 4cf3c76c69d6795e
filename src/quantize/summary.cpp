#include "quantize/summary.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace taper {
namespace {

constexpr size_t kListedLayers = 5;
constexpr double kUselessError = 0.5;

}  // namespace

QuantizationReport summarize(const std::vector<Weight>& weights, const Recipe& recipe,
                             const Sensitivities& sensitivities) {
  QuantizationReport report;
  for (size_t k = 0; k < recipe.size(); ++k) {
    const WeightFormat format = recipe[k].format;
    if (format == WeightFormat::Original) continue;
    const int64_t bits = 4 << static_cast<int>(format);
    ++report.weights;
    ++report.weights_by_bits[bits];
    report.bytes_before += weights[k].stored_bytes;
    report.bytes_after += byte_count(weights[k], recipe[k], format);
    const double noise = noise_of(recipe[k], format);
    LayerCost& cost =
        report.costliest.emplace_back(LayerCost{weights[k].name(), bits, std::sqrt(noise)});
    if (!sensitivities.empty()) cost.output_error = std::sqrt(noise * sensitivities[k]);
  }
  std::ranges::stable_sort(report.costliest, std::greater(), [](const LayerCost& cost) {
    return cost.output_error.value_or(cost.layer_error);
  });
  report.costliest.resize(std::min(report.costliest.size(), kListedLayers));
  return report;
}

void require_usable(const QuantizationReport& report) {
  const double error = report.output_error.value_or(0);
  if (error <= kUselessError) return;
  const bool has_samples = report.samples > 0;
  throw Error(
      ErrorKind::InvalidArgument,
      fmt::format("quantizing {} on the {}, which is too much to use",
                  std::isinf(error) ? "makes an output infinite or NaN"
                                    : fmt::format("changes an output by {:.0f}%", 100 * error),
                  has_samples ? "samples" : "example inputs"),
      "",
      fmt::format("{}set a limit such as --max-error 0.1, or spare modules with --keep; a "
                  "--max-error above this error accepts it",
                  has_samples ? "" : "give real inputs with --calibrate, "));
}

}  // namespace taper
