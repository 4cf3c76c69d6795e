#include "engines/cpu/steps/winograd_filter.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace taper::cpu {
namespace {

constexpr int64_t kTaps = 9;

// Each of these is a share of what is typical. The figures are from three trained ResNets.

/// Weight decay leaves some outputs and inputs with next to no weight, which is noise of any shape.
constexpr float kDeadOutput = 0x1p-16F;
constexpr float kDeadInput = 0x1p-10F;
/// The weakest kernel of a live output has 1/16.
constexpr float kIgnoredKernel = 0x1p-7F;
/// A live output has up to 1% of such weights, and one that ignores a tap has a ninth.
constexpr float kIgnoredWeight = 0x1p-9F;
constexpr int64_t kMostIgnoredOneIn = 10;
/// Even a channel that every output ignores must not overflow in the transforms.
constexpr float kLeastGain = 0x1p-40F;

/// Makes zeros of the values that are less than a share of their median.
std::vector<float> without_dead(std::vector<float> values, float share) {
  std::vector<float> sorted = values;
  const auto middle = sorted.begin() + (std::ssize(sorted) / 2);
  std::ranges::nth_element(sorted, middle);
  const float least = std::max(share * *middle, FLT_MIN);
  std::ranges::replace_if(values, [=](float value) { return value < least; }, 0.0F);
  return values;
}

class Filter {
 public:
  Filter(const Panels& panels, const float* weights)
      : panels_(panels),
        weights_(weights),
        inputs_(panels.k() / kTaps),
        outputs_(panels.columns(panels.count() - 1).end),
        kernels_(inputs_ * outputs_),
        scales_(outputs_) {
    for_each_row([&](int64_t input, Interval outputs, const float* row) {
      float* const sums = &kernels_[(input * outputs_) + outputs.begin];
      for (int64_t k = 0; k < outputs.size(); ++k) sums[k] += std::abs(row[k]);
    });
    for (int64_t input = 0; input < inputs_; ++input) {
      for (int64_t output = 0; output < outputs_; ++output)
        scales_[output] += kernel(input, output) / static_cast<float>(inputs_);
    }
  }

  bool is_finite() const {
    return std::ranges::all_of(scales_, [](float scale) { return std::isfinite(scale); });
  }

  /// A power of two times small whole numbers counts as whole, as in a binomial blur.
  bool has_whole_output() const {
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      const Interval outputs = panels_.columns(panel);
      for (int64_t k = 0; k < outputs.size(); ++k) {
        const double mean = scales_[outputs.begin + k] / double{kTaps};
        if (mean == 0) continue;
        const double step = std::min(1.0, std::ldexp(0x1p-7, std::ilogb(mean)));
        int64_t term = 0;
        while (term < panels_.k() && std::fmod(row(panel, term)[k], step) == 0) ++term;
        if (term == panels_.k()) return true;
      }
    }
    return false;
  }

  /// Zeros are put there on purpose, however few or faint the weights beside them are. One may be
  /// chance, and an output or an input that has nothing else does no harm.
  bool has_pruned_output() const {
    std::vector<uint8_t> is_read(inputs_);
    for (int64_t input = 0; input < inputs_; ++input) {
      const std::span sizes(&kernels_[input * outputs_], outputs_);
      is_read[input] = std::ranges::any_of(sizes, [](float size) { return size > 0; }) ? 1 : 0;
    }
    std::vector<int32_t> zeros(outputs_);
    for_each_row([&](int64_t input, Interval outputs, const float* row) {
      if (is_read[input] == 0) return;
      for (int64_t k = 0; k < outputs.size(); ++k) zeros[outputs.begin + k] += row[k] == 0 ? 1 : 0;
    });
    for (int64_t output = 0; output < outputs_; ++output) {
      if (zeros[output] > 1 && scales_[output] > 0) return true;
    }
    return false;
  }

  /// From here on a dead output has a scale of zero, so that nothing is expected of it.
  void forget_dead_outputs() { scales_ = without_dead(scales_, kDeadOutput); }

  /// The mean size of each input's kernels, with every output brought to the same scale.
  std::vector<float> gains() const {
    std::vector<float> shares(outputs_);
    std::ranges::transform(scales_, shares.begin(), [&](float scale) {
      return scale == 0 ? 0 : 1 / scale / static_cast<float>(outputs_);
    });
    std::vector<float> all(inputs_);
    for (int64_t input = 0; input < inputs_; ++input)
      all[input] =
          std::transform_reduce(shares.begin(), shares.end(), &kernels_[input * outputs_], 0.0F);
    return all;
  }

  /// Whether an output's kernels or weights fall far short of its scale times their input's gain.
  bool has_selective_output(const std::vector<float>& gains) const {
    int ignored_kernels = 0;
    for (int64_t input = 0; input < inputs_; ++input) {
      const float least = kIgnoredKernel * gains[input];
      for (int64_t output = 0; output < outputs_; ++output)
        ignored_kernels |= static_cast<int>(kernel(input, output) < least * scales_[output]);
    }
    std::vector<int32_t> ignored_weights(outputs_);
    for_each_row([&](int64_t input, Interval outputs, const float* row) {
      const float least = kIgnoredWeight * gains[input] / kTaps;
      for (int64_t k = outputs.begin; k < outputs.end; ++k)
        ignored_weights[k] += std::abs(row[k - outputs.begin]) < least * scales_[k] ? 1 : 0;
    });
    const int64_t weights_in_use =
        kTaps * std::ranges::count_if(gains, [](float gain) { return gain > 0; });
    return ignored_kernels != 0 ||
           std::ranges::max(ignored_weights) * kMostIgnoredOneIn > weights_in_use;
  }

 private:
  float kernel(int64_t input, int64_t output) const {
    return kernels_[(input * outputs_) + output];
  }

  const float* row(int64_t panel, int64_t term) const {
    return weights_ + panels_.offset(panel) + (term * panels_.width(panel));
  }

  /// Calls `visit(input, outputs, weights)` for each tap and panel.
  template <typename Visit>
  void for_each_row(const Visit& visit) const {
    for (int64_t panel = 0; panel < panels_.count(); ++panel) {
      for (int64_t input = 0; input < inputs_; ++input) {
        for (int64_t tap = 0; tap < kTaps; ++tap)
          visit(input, panels_.columns(panel), row(panel, (tap * inputs_) + input));
      }
    }
  }

  const Panels& panels_;
  const float* weights_;
  int64_t inputs_;
  int64_t outputs_;
  std::vector<float> kernels_;  ///< [input, output]: the sum of the nine magnitudes.
  std::vector<float> scales_;   ///< For each output: the mean of those.
};

}  // namespace

void measure_gains(const Panels& panels, const float* filter, bool is_quantized,
                   std::span<float> gains) {
  std::ranges::fill(gains, 0.0F);
  Filter measured(panels, filter);
  if (!measured.is_finite() ||
      (!is_quantized && (measured.has_whole_output() || measured.has_pruned_output())))
    return;
  measured.forget_dead_outputs();
  const std::vector<float> found = measured.gains();
  if (!is_quantized && measured.has_selective_output(without_dead(found, kDeadInput))) return;
  std::ranges::transform(found, gains.begin(),
                         [](float gain) { return std::max(gain, kLeastGain); });
}

}  // namespace taper::cpu
