// Cuts a result into tiles, and says which inputs each of them sums.
#pragma once

#include <forward_list>
#include <vector>

#include "base/layout.h"
#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

/// The rows of a GEMM's result, in tiles. A region is the rows that sum the same runs of K.
struct Tiling {
  struct Region {
    Interval runs;
    int64_t k;  ///< The length of all its runs.
  };

  std::vector<Tile> tiles;  ///< Roughly in the order of their outputs.
  std::vector<Run> runs;
  std::vector<Region> regions;
  int64_t rows = 0;
  int64_t work = 0;  ///< Of all tiles, as `split` counts it.
  /// Of one layer, tilings with equal `taps` have the same ranges of K in the same regions.
  SmallDims taps;

  std::span<const Run> runs_of(const Region& region) const {
    return std::span(runs).subspan(region.runs.begin, region.runs.size());
  }
  /// Neighboring ranges of tiles with about equal work. There may be fewer than asked for.
  std::vector<Interval> split(int64_t parts) const;
  std::span<const Tile> range(Interval part) const {
    return std::span(tiles).subspan(part.begin, part.size());
  }
};

/// How a window's elements are numbered along K.
enum class KOrder : uint8_t {
  Taps,              ///< One for each tap, for kernels that keep channels apart.
  TapsThenChannels,  ///< Channels vary fastest.
  ChannelsThenTaps,  ///< Taps vary fastest.
};

/// A plan's tilings. Layers of one geometry share one, which lasts as long as this does.
class Tilings {
 public:
  /// The rows of a matmul.
  const Tiling& of_matrix(int64_t rows, int64_t k, int64_t input_stride, int64_t output_stride);

  /// The pixels of a convolution or a pool. `input` covers one group's channels. Offsets count from
  /// the first element of each layout.
  ///
  /// Pixels share a tile only if the same taps fall inside the image, so the padding is never read.
  /// A tile's scale counts the taps in the padding too if `counts_padding`.
  const Tiling& of_windows(std::span<const prim::Window> windows, const Layout& input,
                           const Layout& output, KOrder order, bool counts_padding = false);

  /// The same for windows of one pixel.
  const Tiling& of_pixels(const Layout& input, const Layout& output);

  int64_t bytes() const { return bytes_; }

 private:
  /// The arguments as numbers, padded with zeros.
  using Key = std::array<int64_t, 40>;

  template <typename Make>
  const Tiling& find_or_make(const Key& key, const Make& make);

  std::forward_list<std::pair<Key, Tiling>> all_;
  int64_t bytes_ = 0;
};

}  // namespace taper::cpu
