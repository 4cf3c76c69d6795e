// Rounds inputs and weights for the int16 microkernel.
#include <cmath>

#include "engines/cpu/kernels/int16.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/int16_rounding.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

// Rounding adds at most 16 to the norm of the longest group.
constexpr float kInputNorm = 32700;
constexpr float kColumnNorm = 65500;
static_assert((kInputNorm + 17) * (kColumnNorm + 17) < 0x1p31F && kLongestInt16Group <= 32 * 32);

/// Energies start here. That covers the squares that underflow, and keeps a scale above zero.
constexpr float kLeastEnergy = 0x1p-100F;

constexpr auto kUnitGains = [] {
  std::array<float, kLongestInt16Group + kLanes> ones{};
  ones.fill(1);
  return ones;
}();

/// Words of two products, each rounded to int16.
HWY_INLINE V rounded_pairs(V low, V high, V factor) {
  const auto rounded = [&](V x) HWY_ATTR {
    return hn::BitCast(kUnsignedWords, hn::MulAdd(x, factor, splat(kRoundingShift)));
  };
  return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftLeft<16>(rounded(high)), rounded(low),
                                        hn::Set(kUnsignedWords, 0xFFFF)));
}

/// For a group whose energy is no finite float. A lone infinity keeps its sign, with an infinite
/// scale. Several might cancel, and so give NaN.
HWY_NOINLINE void round_extremes(std::span<const float> x, const float* gains, int64_t words,
                                 float* group) {
  double energy = 0;
  for (size_t k = 0; k < x.size(); ++k) energy += std::pow(double{x[k]} * gains[k], 2);
  const auto infinities = std::ranges::count_if(x, [](float value) { return std::isinf(value); });
  const double scale = infinities > 1 ? NAN : std::sqrt(energy) / kInputNorm;
  const auto rounded = [&](int64_t k) -> uint32_t {
    if (k >= std::ssize(x) || std::isnan(scale)) return 0;
    const double steps = std::isinf(x[k]) ? std::copysign(1, x[k]) : x[k] / scale * gains[k];
    return static_cast<uint16_t>(std::lrint(steps));
  };
  group[0] = static_cast<float>(scale);
  for (int64_t k = 0; k < words; ++k) {
    const uint32_t word = rounded(k) | (rounded(words + k) << 16);
    std::memcpy(group + 1 + k, &word, sizeof(word));
  }
}

/// Some of a tile's rows go together, which hides the latencies of their sums and roots.
template <int kRows>
HWY_NOINLINE void round_together(const RowBlock& block, const int32_t* inputs,
                                 const int32_t* outputs) {
  const int64_t words = block.format.group_size / 2;
  const float* rows[kRows];
  float* groups[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    rows[r] = block.input + inputs[r];
    groups[r] = block.prepared + (outputs[r] - block.prepared_start);
  }
  for (int64_t first = 0; first < block.length; first += 2 * words) {
    const float* const gains = block.gains != nullptr ? block.gains + first : kUnitGains.data();
    const int64_t length = std::min(2 * words, block.length - first);
    V energies[kRows];
    TAPER_UNROLL
    for (V& energy : energies) energy = splat(kLeastEnergy);
    for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
      const V gain = load(gains + at);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V x = load(rows[r] + first + at, count) * gain;
        energies[r] = hn::MulAdd(x, x, energies[r]);
      }
    });
    V factors[kRows];
    float all_scales = 0;
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float scale = __builtin_sqrtf(sum_of_lanes(energies[r])) * (1 / kInputNorm);
      groups[r][0] = scale;
      all_scales += scale;
      factors[r] = splat(1 / scale);
    }
    for_each_vector(words, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
      // The last group may be short.
      const int64_t low = std::min(at, length);
      const int64_t high = std::min(words + at, length);
      const V low_gain = load(gains + low);
      const V high_gain = load(gains + high);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        store(rounded_pairs(load(rows[r] + first + low, length - low) * low_gain,
                            load(rows[r] + first + high, length - high) * high_gain, factors[r]),
              groups[r] + 1 + at, count);
      }
    });
    for (int r = 0; HWY_UNLIKELY(!(all_scales < kInfinity)) && r < kRows; ++r) {
      float* const group = block.prepared + (outputs[r] - block.prepared_start) +
                           (first / (2 * words) * (words + 1));
      if (!(*group < kInfinity))
        round_extremes(std::span(block.input + inputs[r] + first, length), gains, words, group);
    }
    TAPER_UNROLL
    for (float*& group : groups) group += words + 1;
  }
}

void round_tiles(const RowBlock& block) {
  for (const Tile& tile : block.tiles) {
    if (tile.rows == kTileRows) {
      round_together<kTileRows>(block, tile.input.data(), tile.output.data());
      continue;
    }
    int32_t r = 0;
    for (; r + 2 <= tile.rows; r += 2) round_together<2>(block, &tile.input[r], &tile.output[r]);
    if (r < tile.rows) round_together<1>(block, &tile.input[r], &tile.output[r]);
  }
}

template <int kVectors>
bool add_shares_of(const FloatPanel& panel, float* shares) {
  const float* const end = panel.data + (panel.taps * panel.channels * panel.width);
  V energies[kVectors];
  TAPER_UNROLL
  for (V& energy : energies) energy = splat(kLeastEnergy);
  for (const float* row = panel.data; row < end; row += panel.width) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v)
      energies[v] = hn::MulAdd(load(row + (v * kLanes)), load(row + (v * kLanes)), energies[v]);
  }
  for (V& energy : energies) {
    if (!hn::AllTrue(kFloats, energy < splat(0x1p80F))) return false;
    energy = splat(1) / hn::Sqrt(energy);
  }
  for (const float* row = panel.data; row < end;) {
    for (int64_t channel = 0; channel < panel.channels; ++channel, row += panel.width) {
      V share = splat(0);
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const V part = load(row + (v * kLanes)) * energies[v];
        share = hn::MulAdd(part, part, share);
      }
      shares[channel] += sum_of_lanes(share);
    }
  }
  return true;
}

bool add_shares(const FloatPanel& panel, float* shares) {
  bool is_finite = false;
  with_vectors(panel.width, [&]<typename Vectors>(Vectors) HWY_ATTR {
    is_finite = add_shares_of<Vectors::value>(panel, shares);
  });
  return is_finite;
}

template <int kVectors>
HWY_NOINLINE void round_group(const float* weights, std::span<const float> inverse_gains,
                              int64_t words, float* group) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t length = std::ssize(inverse_gains);
  V factors[kVectors];
  V largest[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    factors[v] = splat(kLeastEnergy);
    largest[v] = splat(0);
  }
  for (int64_t k = 0; k < length; ++k) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V x = load(weights + (k * kWidth) + (v * kLanes)) * splat(inverse_gains[k]);
      factors[v] = hn::MulAdd(x, x, factors[v]);
      largest[v] = hn::Max(largest[v], hn::Abs(x));
    }
  }
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const V scale = at_least(hn::Sqrt(factors[v]) * splat(1 / kColumnNorm),
                             largest[v] * splat(1.0F / INT16_MAX));
    store(scale, group + (v * kLanes));
    factors[v] = splat(1) / scale;
  }
  for (int64_t word = 0; word < words; ++word) {
    // The group may be short. Its last row then stands in, with no weight.
    const int64_t low = std::min(word, length - 1);
    const int64_t high = std::min(words + word, length - 1);
    const V low_factor = splat(word < length ? inverse_gains[low] : 0);
    const V high_factor = splat(words + word < length ? inverse_gains[high] : 0);
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(rounded_pairs(load(weights + (low * kWidth) + (v * kLanes)) * low_factor,
                          load(weights + (high * kWidth) + (v * kLanes)) * high_factor, factors[v]),
            group + ((1 + word) * kWidth) + (v * kLanes));
    }
  }
}

void round_weights(const FloatPanel& panel, const float* inverse_gains, const WeightFormat& format,
                   std::byte* rounded) {
  const int64_t words = format.group_size / 2;
  auto* group = reinterpret_cast<float*>(rounded);
  for (int64_t tap = 0; tap < panel.taps; ++tap) {
    for (int64_t first = 0; first < panel.channels; first += format.group_size) {
      with_vectors(panel.width, [&]<typename Vectors>(Vectors) HWY_ATTR {
        round_group<Vectors::value>(
            panel.data + (((tap * panel.channels) + first) * panel.width),
            std::span(inverse_gains + first, std::min(format.group_size, panel.channels - first)),
            words, group);
      });
      group += (1 + words) * panel.width;
    }
  }
}

void measure_rows(const float* x, int64_t stride, int64_t length, std::span<float> norms,
                  float* inverses) {
  for (int64_t row = 0; row < std::ssize(norms); ++row, x += stride) {
    V energy = splat(kLeastEnergy);
    for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR {
      energy = hn::MulAdd(load(x + at, count), load(x + at, count), energy);
    });
    norms[row] = __builtin_sqrtf(sum_of_lanes(energy));
    inverses[row] = 1 / norms[row];
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(round_tiles);
HWY_EXPORT(add_shares);
HWY_EXPORT(round_weights);
HWY_EXPORT(measure_rows);

void round_rows(const RowBlock& rows) { HWY_DYNAMIC_DISPATCH(round_tiles)(rows); }

bool add_energy_shares(const FloatPanel& panel, float* shares) {
  return HWY_DYNAMIC_DISPATCH(add_shares)(panel, shares);
}

void round_panel(const FloatPanel& panel, const float* inverse_gains, const WeightFormat& format,
                 std::byte* rounded) {
  HWY_DYNAMIC_DISPATCH(round_weights)(panel, inverse_gains, format, rounded);
}

void row_norms(const float* x, int64_t stride, int64_t length, std::span<float> norms,
               float* inverses) {
  HWY_DYNAMIC_DISPATCH(measure_rows)(x, stride, length, norms, inverses);
}

}  // namespace taper::cpu
#endif
