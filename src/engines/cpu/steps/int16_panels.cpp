#include "engines/cpu/steps/int16_panels.h"

#include <cmath>

namespace taper::cpu {
namespace {

/// Of an input whose weights are all zero, or nearly.
constexpr float kLeastInt16Gain = 0x1p-40F;

/// An error is in proportion to a whole group of inputs. That does not suit an output which reads
/// few of them, as those of a selection or a filter bank do.
bool is_sparse(const Int16Shape& shape, const float* floats) {
  constexpr int64_t kLeastDensity = 8;
  const Panels& panels = shape.panels;
  int64_t missing = shape.matrices * panels.k() * panels.columns() / kLeastDensity;
  const float* const end = floats + (shape.matrices * panels.floats());
  for (; floats < end && missing >= 0; ++floats) missing -= *floats != 0 ? 1 : 0;
  return missing >= 0;
}

struct Int16Panels {
  const std::byte* data = nullptr;
  const float* gains = nullptr;
};

Int16Panels round_matrices(Planner& planner, const Int16Shape& shape, const float* floats) {
  if (is_sparse(shape, floats)) return {};
  const Panels& panels = shape.panels;
  const auto panel_of = [&](int64_t matrix, int64_t panel) {
    return FloatPanel{floats + (matrix * panels.floats()) + panels.offset(panel), shape.taps(),
                      shape.channels, panels.width(panel)};
  };
  auto* const gains = reinterpret_cast<float*>(planner.allocate_weights(
      ((shape.matrices * shape.channels) + planner.machine().simd.lanes) * int64_t{sizeof(float)}));
  std::atomic<bool> is_finite = true;
  planner.pool().for_each(shape.matrices, [&](int64_t matrix, int /*thread*/) {
    const std::span own(gains + (matrix * shape.channels), shape.channels);
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      if (!add_energy_shares(panel_of(matrix, panel), own.data())) is_finite = false;
    }
    const float unit = static_cast<float>(shape.channels) / static_cast<float>(panels.columns());
    for (float& gain : own) gain = std::max(std::sqrt(gain * unit), kLeastInt16Gain);
  });
  if (!is_finite) return {};

  std::vector<float> inverse_gains(gains, gains + (shape.matrices * shape.channels));
  for (float& gain : inverse_gains) gain = 1 / gain;
  const WeightFormat format = shape.format();
  std::byte* const data =
      planner.allocate_weights(shape.matrices * panels.padded_columns() * format.bytes());
  planner.pool().for_each(shape.matrices * panels.count(), [&](int64_t index, int /*thread*/) {
    const int64_t matrix = index / panels.count();
    const int64_t panel = index % panels.count();
    const int64_t column = (matrix * panels.padded_columns()) + panels.columns(panel).begin;
    round_panel(panel_of(matrix, panel), &inverse_gains[matrix * shape.channels], format,
                data + (column * format.bytes()));
  });
  return {data, gains};
}

}  // namespace

WeightFormat Int16Shape::format() const {
  const int64_t size =
      round_up(ceil_div(channels, ceil_div(channels, longest_group)), kInt16GroupStep);
  return {16, taps() * ceil_div(channels, size), size, sizeof(float)};
}

bool int16_pays(const Machine& machine, const Int16Shape& shape, int64_t rows) {
  // A lone tile waits for its weights, and so gains from their half size on any processor.
  const double speed = rows <= kTileRows ? std::max(machine.int16_speed, 1.5) : machine.int16_speed;
  // Costs of one row, in multiply-adds of vectors.
  constexpr double kScaling = 4;
  constexpr double kRoundingVector = 8;
  constexpr double kRoundingGroup = 40;
  const WeightFormat format = shape.format();
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double vectors = real(shape.panels.padded_columns() / machine.simd.lanes);
  const double products =
      real(format.groups) * ((real(format.group_size) / speed) + kScaling) * vectors;
  const double rounding = (real(ceil_div(shape.channels, machine.simd.lanes)) * kRoundingVector) +
                          (real(format.groups / shape.taps()) * kRoundingGroup);
  return products + rounding < real(shape.panels.k()) * vectors;
}

std::optional<PackedMatrices> pack_int16(Planner& planner, NodeId id, const Format& format,
                                         const Int16Shape& shape, const SimdFacts& simd,
                                         const std::function<Tensor()>& make_panels) {
  const Int16Panels& packed = planner.packed(id, format, [&] {
    return round_matrices(planner, shape, static_cast<const float*>(make_panels().data()));
  });
  if (packed.data == nullptr) return std::nullopt;
  const WeightFormat rounded = shape.format();
  return PackedMatrices{Panels(rounded.words(), shape.panels.columns(), simd),
                        {packed.data},
                        &kInt16Kernel,
                        rounded,
                        packed.gains};
}

}  // namespace taper::cpu
