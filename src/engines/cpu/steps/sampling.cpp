// Steps that sum rows which the data chooses: grids, regions and embedding bags.
#include "engines/cpu/kernels/sampling.h"

#include <cmath>

#include "base/elements.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/indexed_rows.h"
#include "engines/cpu/steps/steps.h"
#include "graph/resampling.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

/// The pixels that one bin of a region covers along one axis, each once.
class BinTaps {
 public:
  static int64_t capacity(int64_t size) {
    return std::max(size + 2, 2 * prim::RoiAlign::kMostSamples);
  }

  BinTaps(Tap* memory, float start, float width, float samples, int64_t size) : taps_(memory) {
    // A region may reach far outside, and there are at most two samples for each pixel inside.
    const float outside = width > 0 ? std::floor((-1 - start) / width * samples) - 1 : 0;
    const float first = samples > prim::RoiAlign::kMostSamples ? std::max(0.0F, outside) : 0;
    for (int64_t k = 0; k < (2 * capacity(size)) + 4 && first + static_cast<float>(k) < samples;
         ++k) {
      float position = start + ((first + static_cast<float>(k) + 0.5F) * width / samples);
      // Up to a pixel outside, the edge repeats.
      if (!(position >= -1 && position <= static_cast<float>(size))) continue;
      position = std::clamp(position, 0.0F, static_cast<float>(size - 1));
      const int64_t below = std::min(static_cast<int64_t>(position), size - 1);
      const float fraction = position - static_cast<float>(below);
      add(below, (1 - fraction) / samples);
      if (below + 1 < size) add(below + 1, fraction / samples);
    }
  }

  std::span<const Tap> taps() const { return {taps_, count_}; }

 private:
  void add(int64_t pixel, double weight) {
    for (size_t k = count_ - std::min<size_t>(count_, 2); k < count_; ++k) {
      if (taps_[k].source == pixel) return static_cast<void>(taps_[k].weight += weight);
    }
    taps_[count_++] = {pixel, weight};
  }

  Tap* taps_;
  size_t count_ = 0;
};

struct RoiAlignStep {
  prim::RoiAlign op;
  Place images;
  Address regions;
  Place output;
  // For each thread.
  Place axis_taps;
  Place taps;
  Place bins;

  void align(const Frame& frame, int64_t region, int thread) const {
    const float* box = frame.floats(regions) + (5 * region);
    const int64_t channels = images.shape()[1];
    const auto taps_of = [&](int axis, int64_t bin) {
      const auto edge = [&](int k) {
        return (box[k] * static_cast<float>(op.scale)) - (op.aligned ? 0.5F : 0);
      };
      const float length = edge(4 - axis) - edge(2 - axis);
      const float width = (op.aligned ? length : std::max(length, 1.0F)) /
                          static_cast<float>(axis == 0 ? op.rows : op.columns);
      auto* memory = reinterpret_cast<Tap*>(frame.bytes(axis_taps) +
                                            (((2 * thread) + axis) * axis_taps.strides()[1]));
      return BinTaps(memory, edge(2 - axis) + (static_cast<float>(bin) * width), width,
                     op.samples > 0 ? static_cast<float>(op.samples) : std::ceil(width),
                     images.shape()[axis + 2]);
    };
    auto* const positions = static_cast<int32_t*>(frame.base(taps)) + (thread * taps.strides()[0]);
    float* const weights = frame.floats(taps) + (thread * taps.strides()[0]) + taps.strides()[1];
    float* const sums = frame.floats(bins) + (thread * bins.strides()[0]);
    for (int64_t row = 0; row < op.rows; ++row) {
      const BinTaps down = taps_of(0, row);
      for (int64_t column = 0; column < op.columns; ++column) {
        const BinTaps across = taps_of(1, column);
        std::array<int32_t, 2> range = {0, 0};
        for (const Tap& y : down.taps()) {
          for (const Tap& x : across.taps()) {
            positions[range[1]] = static_cast<int32_t>((y.source * images.shape()[3]) + x.source);
            weights[range[1]++] = static_cast<float>(y.weight * x.weight);
          }
        }
        sum_float_taps({{range.data(), 1, positions, weights},
                        frame.floats(images) + (static_cast<int64_t>(box[0]) * images.strides()[0]),
                        channels,
                        sums + (((row * op.columns) + column) * channels)});
      }
    }
    const int64_t count = op.rows * op.columns;
    copy_block_simd({frame.floats(output) + (region * channels * count),
                     {count, 1},
                     sums,
                     {1, channels},
                     {channels, count},
                     sizeof(float)});
  }

  void operator()(const Frame& frame) const {
    const int64_t count = output.shape()[0];
    for (int64_t k = 0; k < count; ++k)
      checked_index(truncate_to_integer(frame.floats(regions)[5 * k]), images.shape()[0], false);
    frame.for_each_range(count, 8 * bins.strides()[0], [&](Interval range, int thread) {
      for (int64_t region = range.begin; region < range.end; ++region) align(frame, region, thread);
    });
  }
};

}  // namespace

[[gnu::cold]] void plan(Planner& planner, const prim::GridSample& op, const Group& group) {
  constexpr int64_t kPointsAtOnce = 256;
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Layout stored = planner.place(operands[0]).layout;
  const SmallDims shape = planner.shape(group.head());
  const int64_t channels = shape[1];
  const int64_t points = shape[2] * shape[3];
  const int64_t pixels = stored.shape[2] * stored.shape[3];
  // Gathering from planes costs for each channel, and saves transposing the image.
  const bool is_planar =
      channels == 1 || (stored.strides[1] != 1 && (channels <= 4 || 16 * points < pixels));
  const bool is_transposed = !is_planar && planner.is_output(group.result());
  const Place images =
      planner.dense(operands[0], is_planar ? row_major_order(4) : channels_last_order(4));
  const Address grid = planner.contiguous_address(operands[1]);
  const Place output = planner.result(
      group.result(), is_planar || is_transposed ? row_major_order(4) : channels_last_order(4));
  const Place scratch = planner.allocate_floats(
      is_transposed ? planner.machine().threads * kPointsAtOnce * channels : 0);
  const int64_t blocks = ceil_div(points, kPointsAtOnce);
  planner.add_step(
      planner.label("grid sample {} from {}", shape, stored.shape), [=](const Frame& frame) {
        frame.for_each_range(
            shape[0] * blocks, 4 * std::min(points, kPointsAtOnce) * (channels + 4),
            [&](Interval range, int thread) {
              for (int64_t block = range.begin; block < range.end; ++block) {
                const int64_t image = block / blocks;
                const int64_t first = block % blocks * kPointsAtOnce;
                const int64_t count = std::min(kPointsAtOnce, points - first);
                float* const to = frame.floats(output) + (image * channels * points) +
                                  (first * output.strides()[3]);
                float* const sums =
                    is_transposed ? frame.floats(scratch) + (thread * kPointsAtOnce * channels)
                                  : to;
                sample_grid({op, frame.floats(images) + (image * channels * pixels),
                             images.shape()[2], images.shape()[3], channels,
                             frame.floats(grid) + (2 * ((image * points) + first)), count, sums,
                             is_planar ? points : 0});
                if (is_transposed)
                  copy_block_simd(
                      {to, {points, 1}, sums, {1, channels}, {channels, count}, sizeof(float)});
              }
            });
      });
}

[[gnu::cold]] void plan(Planner& planner, const prim::RoiAlign& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place images = planner.dense(operands[0], channels_last_order(4));
  const int64_t threads = planner.machine().threads;
  const int64_t rows = BinTaps::capacity(images.shape()[2]);
  const int64_t columns = BinTaps::capacity(images.shape()[3]);
  const int64_t most_taps = op.samples > 0 ? 4 * op.samples * op.samples : rows * columns;
  planner.add_step(
      planner.label("roi align {} from {}", planner.shape(group.head()), images.shape()),
      RoiAlignStep{
          op, images, planner.contiguous_address(operands[1]),
          planner.result(group.result(), row_major_order(4)),
          planner.allocate(DType::UInt8,
                           {threads, 2, std::max(rows, columns) * int64_t{sizeof(Tap)}}, {0, 1, 2}),
          planner.allocate(DType::Float32, {threads, 2, most_taps}, {0, 1, 2}),
          planner.allocate(DType::Float32, {threads, op.rows * op.columns * images.shape()[1]},
                           {0, 1})});
}

[[gnu::cold]] void plan(Planner& planner, const prim::EmbeddingBag& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const IndexedRows rows(planner, group.head(), 0, {&operands[1], 1}, false);
  const Address table = planner.contiguous_address(operands[0]);
  const Address offsets = planner.contiguous_address(operands[2]);
  const auto weights =
      operands.size() > 3 ? std::optional(planner.contiguous_address(operands[3])) : std::nullopt;
  const Place output = planner.result(group.result(), {0, 1});
  const int64_t bags = output.shape()[0];
  const Place bounds = planner.allocate(DType::Int32, {bags + 1}, {0});
  planner.add_step(
      planner.label("embedding bag {} of {} rows", output.shape(), rows.count),
      [=](const Frame& frame) {
        auto* const starts = static_cast<int32_t*>(frame.base(bounds));
        for (int64_t bag = 0; bag <= bags; ++bag) {
          const int64_t start = bag < bags || op.has_last_offset
                                    ? reinterpret_cast<const int64_t*>(frame.bytes(offsets))[bag]
                                    : rows.count;
          if (bag == 0 ? start != 0 : start < starts[bag - 1] || start > rows.count) {
            fail(ErrorKind::InvalidArgument,
                 "offset {} of an embedding bag is {}, but they must rise from 0 to at most {}",
                 bag, start, rows.count);
          }
          starts[bag] = static_cast<int32_t>(start);
        }
        const std::span positions = rows.positions(frame);
        if (op.padding >= 0) std::ranges::replace(positions, op.padding, -1);
        frame.for_each_range(
            bags, (rows.count / bags + 1) * (rows.inner + 16), [&](Interval range, int /*thread*/) {
              sum_float_taps({{starts + range.begin, range.size(), positions.data(),
                               weights ? frame.floats(*weights) : nullptr},
                              frame.floats(table),
                              rows.inner,
                              frame.floats(output) + (range.begin * rows.inner),
                              op.mode,
                              /*is_scattered=*/true,
                              /*is_bag=*/true});
            });
      });
}

}  // namespace taper::cpu
