#include "quantize/round_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/integers.h"

namespace taper {
namespace {

/// For a row of zeros. Its reciprocal, and its product with an input's scale, are still normal.
constexpr float kSmallestScale = 0x1p-60F;
/// Rows that are rounded together, as the lanes of a few vectors.
constexpr int64_t kTileRows = 32;

float to_bfloat16(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x8000) & 0xFFFF0000);
}

/// Finds the nearest level in a table. Levels are whole, so it has an entry for each half.
class Levels {
 public:
  explicit Levels(const Grid& grid) {
    const auto level = [&](int field) {
      return static_cast<float>(grid.packing ? grid.packing->level(field) : field);
    };
    const int last = grid.packing ? 7 : INT8_MAX;
    int field = grid.packing ? -8 : -INT8_MAX;
    for (int entry = 0; entry < kEntries; ++entry) {
      const auto twice = static_cast<float>(entry) - (2 * kReach);
      if (field < last && twice >= level(field) + level(field + 1)) ++field;
      fields_[entry] = static_cast<int8_t>(field);
      levels_[entry] = level(field);
    }
  }

  float lowest() const { return levels_.front(); }
  float highest() const { return levels_.back(); }

  /// For a number that is known to be within reach.
  static int32_t near_entry(float x) { return static_cast<int32_t>((x + kReach) * 2); }
  static int32_t entry(float x) {
    return near_entry(std::min(kReach - 1, std::max(1 - kReach, x)));
  }
  float level(int32_t entry) const { return levels_[entry]; }
  int8_t field(int32_t entry) const { return fields_[entry]; }

 private:
  static constexpr int kEntries = 1024;
  static constexpr float kReach = kEntries / 4.0F;

  std::array<float, kEntries> levels_;
  std::array<int8_t, kEntries> fields_;
};

/// Searches for the scale that gives a group of 4-bit weights the least error.
class ScaleSearch {
 public:
  ScaleSearch(const Levels& levels, const float* weights, const float* energy, float peak)
      : levels_(levels) {
    const float most = largest_magnitude({energy, kGroupColumns});
    for (int64_t k = 0; k < kGroupColumns; ++k) {
      weights_[k] = weights[k] / peak;
      energy_[k] = energy[k] / most;
    }
  }

  /// Rounds with the peak at this level, and fits a scale to the result by least squares.
  void attempt(float peak_level) {
    constexpr int64_t kLanes = 8;  // Separate sums, which need not be added in order.
    std::array<int32_t, kGroupColumns> entries;
    std::array<float, kGroupColumns> rounded;
    for (int64_t k = 0; k < kGroupColumns; ++k)
      entries[k] = Levels::near_entry(weights_[k] * peak_level);
    for (int64_t k = 0; k < kGroupColumns; ++k) rounded[k] = levels_.level(entries[k]);
    std::array<float, kLanes> products{};
    std::array<float, kLanes> squares{};
    for (int64_t first = 0; first < kGroupColumns; first += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const float weighted = energy_[first + lane] * rounded[first + lane];
        products[lane] += weighted * weights_[first + lane];
        squares[lane] += weighted * rounded[first + lane];
      }
    }
    const float product = std::reduce(products.begin(), products.end());
    const float scale = product / std::reduce(squares.begin(), squares.end());
    if (product * scale > explained_) {
      explained_ = product * scale;
      scale_ = scale;
    }
  }

  /// The best so far, as a share of the peak.
  float scale() const { return scale_; }

 private:
  const Levels& levels_;
  std::array<float, kGroupColumns> weights_;
  std::array<float, kGroupColumns> energy_;
  float explained_ = 0;
  float scale_ = 0;
};

float group_scale(const Grid& grid, const Levels& levels, const float* weights,
                  const float* energy) {
  const float peak = largest_magnitude({weights, kGroupColumns});
  if (peak < kSmallestScale) return kSmallestScale;
  // Enough to cover the peak although it is rounded.
  if (!grid.packing) return std::max(to_bfloat16(peak * (1 + 0x1p-8F) / INT8_MAX), kSmallestScale);

  ScaleSearch search(levels, weights, energy, peak);
  const auto [low, high] = std::ranges::minmax(std::span(weights, kGroupColumns));
  const auto attempt_around = [&](float covering) {
    for (const float share : {1.0F, 0.8F, 0.85F, 0.9F, 0.95F, 1.05F, 1.1F, 1.16F, 1.23F})
      search.attempt(share * (peak / covering));
  };
  attempt_around(std::max(low / levels.lowest(), high / levels.highest()));
  // A negative scale mirrors the levels, which reach further on one side.
  if (grid.packing->is_uneven)
    attempt_around(std::min(high / levels.lowest(), low / levels.highest()));
  const float scale = to_bfloat16(search.scale() * peak);
  return std::abs(scale) < kSmallestScale ? kSmallestScale : scale;
}

/// Rounds up to `kTileRows` rows at a time.
class TileRounder {
 public:
  TileRounder(const Tensor& matrix, const InputModel& inputs, RoundedWeights& result)
      : weights_(matrix.values<float>().data()),
        columns_(matrix.shape()[1]),
        groups_(result.scales.shape()[1]),
        inputs_(inputs),
        result_(result),
        levels_(result.grid),
        scales_(kTileRows * groups_),
        fields_(kTileRows * columns_),
        errors_(kTileRows * columns_) {}

  struct Energies {
    double signal = 0;
    double noise = 0;
  };

  Energies round(int64_t first_row, int64_t rows) {
    first_row_ = first_row;
    rows_ = rows;
    Energies energies;
    for (int64_t row = 0; row < rows; ++row) {
      choose_scales(row);
      energies.signal += energy_of(weights_of(row));
      if (inputs_.feedback.empty()) energies.noise += round_to_nearest(row);
    }
    for (const Feedback& feedback : inputs_.feedback) energies.noise += round_with(feedback);
    for (int64_t row = 0; row < rows; ++row) store(row);
    return energies;
  }

 private:
  const float* weights_of(int64_t row) const { return weights_ + ((first_row_ + row) * columns_); }
  float scale_at(int64_t row, int64_t column) const {
    return scales_[(row * groups_) + (groups_ > 1 ? column / kGroupColumns : 0)];
  }

  double energy_of(const float* row) const {
    return std::transform_reduce(row, row + columns_, inputs_.energy.begin(), 0.0, std::plus(),
                                 [](double x, double energy) { return x * x * energy; });
  }

  void choose_scales(int64_t row) {
    const std::span weights(weights_of(row), columns_);
    if (!result_.grid.has_groups) {
      scales_[row] = std::max(
          {largest_magnitude(weights) / INT8_MAX, result_.grid.smallest_scale, kSmallestScale});
      return;
    }
    for (int64_t k = 0; k < columns_; k += kGroupColumns) {
      scales_[(row * groups_) + (k / kGroupColumns)] =
          group_scale(result_.grid, levels_, &weights[k], &inputs_.energy[k]);
    }
  }

  /// Returns the value that it takes.
  float set(int64_t row, int64_t column, float target) {
    const float scale = scale_at(row, column);
    const int32_t entry = Levels::entry(target / scale);
    const float value = levels_.level(entry) * scale;
    fields_[(row * columns_) + column] = levels_.field(entry);
    errors_[(row * columns_) + column] = weights_of(row)[column] - value;
    return value;
  }

  double round_to_nearest(int64_t row) {
    for (int64_t column = 0; column < columns_; ++column) set(row, column, weights_of(row)[column]);
    return energy_of(&errors_[row * columns_]);
  }

  /// GPTQ, in the form of LDLQ: each weight aims at its own value plus what makes up for the errors
  /// before it.
  double round_with(const Feedback& feedback) {
    const int64_t width = std::ssize(feedback.columns);
    double noise = 0;
    for (int64_t k = width - 1; k >= 0; --k) {
      const float* shares = &feedback.shares[k * width];
      std::array<float, kTileRows> owed{};
      for (int64_t j = k + 1; j < width; ++j) {
        for (int64_t row = 0; row < kTileRows; ++row) owed[row] += shares[j] * by_column_[j][row];
      }
      const int64_t column = feedback.columns[k];
      const std::array<float, kTileRows> shifts = owed;  // So that `owed` stays in registers.
      for (int64_t row = 0; row < rows_; ++row) {
        const float target = weights_of(row)[column] + shifts[row];
        const double miss = target - set(row, column, target);
        by_column_[k][row] = errors_[(row * columns_) + column];
        noise += miss * miss * shares[k];
      }
    }
    return noise;
  }

  void store(int64_t row) {
    const int64_t at = first_row_ + row;
    const std::span fields(&fields_[row * columns_], columns_);
    if (const std::optional<prim::Unpack>& packing = result_.grid.packing) {
      auto* bytes = static_cast<uint8_t*>(result_.integers.mutable_data()) + (at * columns_ / 2);
      const int64_t first = packing->shift(0);
      for (int64_t k = 0; k < columns_ / 2; ++k)
        bytes[k] = ((fields[2 * k] + 8) << first) | ((fields[(2 * k) + 1] + 8) << (4 - first));
    } else {
      std::ranges::copy(fields,
                        static_cast<int8_t*>(result_.integers.mutable_data()) + (at * columns_));
    }
    store_elements<float>({&scales_[row * groups_], static_cast<size_t>(groups_)},
                          result_.scales.dtype(), result_.scales.mutable_data(), at * groups_);
    if (!inputs_.mean.empty()) {
      result_.bias_correction[at] = static_cast<float>(std::transform_reduce(
          inputs_.mean.begin(), inputs_.mean.end(), &errors_[row * columns_], 0.0));
    }
  }

  const float* weights_;
  int64_t columns_;
  int64_t groups_;
  const InputModel& inputs_;
  RoundedWeights& result_;
  Levels levels_;
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
  std::vector<float> scales_;
  std::vector<int8_t> fields_;
  std::vector<float> errors_;
  /// The errors again, in the order of a `Feedback`.
  std::vector<std::array<float, kTileRows>> by_column_ =
      std::vector<std::array<float, kTileRows>>(inputs_.feedback.empty() ? 0 : columns_);
};

}  // namespace

float largest_magnitude(std::span<const float> values) {
  int32_t largest = 0;  // Magnitudes are in the same order as their bits.
  for (const float x : values) largest = std::max(largest, std::bit_cast<int32_t>(x) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

RoundedWeights round_weights(const Tensor& matrix, const Grid& grid, const InputModel& inputs,
                             ThreadPool& pool) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  RoundedWeights result{grid,
                        grid.packing ? Tensor(DType::UInt8, {rows, columns / 2})
                                     : Tensor(DType::Int8, {rows, columns}),
                        grid.has_groups ? Tensor(DType::BFloat16, {rows, columns / kGroupColumns})
                                        : Tensor(DType::Float32, {rows, 1}),
                        std::vector<float>(inputs.mean.empty() ? 0 : rows)};
  std::vector<TileRounder> rounders(pool.size(), TileRounder(matrix, inputs, result));
  std::vector<TileRounder::Energies> tiles(ceil_div(rows, kTileRows));
  pool.for_each(std::ssize(tiles), [&](int64_t tile, int thread) {
    const int64_t first = tile * kTileRows;
    tiles[tile] = rounders[thread].round(first, std::min(kTileRows, rows - first));
  });
  double signal = 0;
  for (const TileRounder::Energies& tile : tiles) {
    signal += tile.signal;
    result.noise += tile.noise;
  }
  result.noise = signal > 0 ? result.noise / signal : 0;
  return result;
}

}  // namespace taper
