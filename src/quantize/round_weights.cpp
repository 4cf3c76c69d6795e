#include "quantize/round_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace taper {
namespace {

/// For a row of zeros. Its reciprocal, and its product with an input's scale, are still normal.
constexpr float kSmallestScale = 0x1p-60F;

/// The nearest integer, by adding 1.5 * 2^23. Compilers vectorize this where they would not
/// `nearbyint`.
int32_t nearest(float x) { return std::bit_cast<int32_t>(x + 0x1.8p23F) - 0x4B400000; }

float to_bfloat16(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x8000) & 0xFFFF0000);
}

struct Group {
  std::array<int8_t, kGroupColumns> integers;
  float scale;
  float error;
};

Group round_group(const float* weights, float scale) {
  constexpr int64_t kLanes = 8;  // Separate sums, which need not be added in order.
  Group group{{}, std::max(to_bfloat16(scale), kSmallestScale), 0};
  const float unit = 1 / group.scale;
  std::array<float, kGroupColumns> squares;
  for (int64_t k = 0; k < kGroupColumns; ++k) {
    const auto integer =
        std::clamp<int16_t>(static_cast<int16_t>(nearest(weights[k] * unit)), -8, 7);
    const float difference = weights[k] - (static_cast<float>(integer) * group.scale);
    group.integers[k] = static_cast<int8_t>(integer);
    squares[k] = difference * difference;
  }
  for (int64_t k = kGroupColumns - kLanes; k > 0; k -= kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) squares[lane] += squares[k + lane];
  }
  for (int64_t lane = 0; lane < kLanes; ++lane) group.error += squares[lane];
  return group;
}

/// Of a few scales around the one that just covers the group, the one with the least error.
Group best_group(const float* weights) {
  const auto [lowest, highest] = std::ranges::minmax(std::span(weights, kGroupColumns));
  const float covering = std::max(lowest / -8, highest / 7);
  Group best = round_group(weights, covering);
  for (const float share : {0.88F, 0.91F, 0.94F, 0.97F, 1.03F}) {
    if (const Group other = round_group(weights, covering * share); other.error < best.error)
      best = other;
  }
  return best;
}

void for_each_row(const Tensor& matrix, ThreadPool& pool, const auto& action) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  pool.for_each(rows, [&](int64_t row, int /*thread*/) {
    action(row, std::span(static_cast<const float*>(matrix.data()) + (row * columns), columns));
  });
}

}  // namespace

RoundedWeights round_to_bytes(const Tensor& matrix, ThreadPool& pool) {
  RoundedWeights rounded{{DType::Int8, matrix.shape()}, {DType::Float32, {matrix.shape()[0], 1}}};
  for_each_row(matrix, pool, [&](int64_t row, std::span<const float> weights) {
    // Magnitudes are in the same order as their bits.
    int32_t largest = 0;
    for (const float weight : weights)
      largest = std::max(largest, std::bit_cast<int32_t>(weight) & INT32_MAX);
    const float scale = std::max(std::bit_cast<float>(largest) / INT8_MAX, kSmallestScale);
    static_cast<float*>(rounded.scales.mutable_data())[row] = scale;
    std::ranges::transform(
        weights, static_cast<int8_t*>(rounded.integers.mutable_data()) + (row * weights.size()),
        [scale](float weight) { return static_cast<int8_t>(nearest(weight / scale)); });
  });
  return rounded;
}

RoundedWeights round_to_nibbles(const Tensor& matrix, const prim::Unpack& packing,
                                ThreadPool& pool) {
  const int64_t groups = matrix.shape()[1] / kGroupColumns;
  RoundedWeights rounded{{DType::UInt8, {matrix.shape()[0], matrix.shape()[1] / 2}},
                         {DType::BFloat16, {matrix.shape()[0], groups}}};
  for_each_row(matrix, pool, [&](int64_t row, std::span<const float> weights) {
    auto* bytes =
        static_cast<uint8_t*>(rounded.integers.mutable_data()) + (row * weights.size() / 2);
    auto* scales = static_cast<uint16_t*>(rounded.scales.mutable_data()) + (row * groups);
    for (int64_t index = 0; index < groups; ++index) {
      const Group group = best_group(&weights[index * kGroupColumns]);
      scales[index] = std::bit_cast<uint32_t>(group.scale) >> 16;
      for (int64_t k = 0; k < kGroupColumns; k += 2)
        *bytes++ = ((group.integers[k] + 8) << packing.shift(0)) |
                   ((group.integers[k + 1] + 8) << packing.shift(1));
    }
  });
  return rounded;
}

}  // namespace taper
