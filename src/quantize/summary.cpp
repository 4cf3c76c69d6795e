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

void require_usable(const Deviation& deviation, bool has_samples, bool is_conclusive,
                    std::vector<std::string>& warnings) {
  const std::string_view calls = has_samples ? "samples" : "example inputs";
  if (deviation.has_reshaped_output) {
    warnings.push_back(fmt::format(
        "quantizing changes the shape of an output on the {}, so its error is unmeasured", calls));
  }
  const double error = deviation.badness();
  if (error <= kUselessError) return;
  std::string harm = deviation.error ? fmt::format("changes an output by {:.0f}%", 100 * error)
                                     : fmt::format("changes {:.0f}% of an output", 100 * error);
  if (std::isinf(error)) {
    harm = "makes an output infinite or NaN";
  } else if (!is_conclusive) {
    warnings.push_back(fmt::format(
        "quantizing {} on the {}, but so few results say little: measure on more with --calibrate",
        harm, calls));
    return;
  }
  throw Error(ErrorKind::InvalidArgument,
              fmt::format("quantizing {} on the {}, which is too much to use", harm, calls), "",
              fmt::format("{}set a limit such as --max-error 0.1, or spare modules with --keep; a "
                          "--max-error above this error accepts it",
                          has_samples ? "" : "give real inputs with --calibrate, "));
}

}  // namespace taper
