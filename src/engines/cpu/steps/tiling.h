// Cuts a result into tiles, and says which inputs each of them sums.
#pragma once

#include <vector>

#include "base/layout.h"
#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

struct Tiling {
  std::vector<Tile> tiles;  ///< Roughly in the order of their outputs.
  std::vector<Run> runs;
  int32_t regions = 0;

  int64_t rows() const;
  std::vector<std::span<const Run>> region_runs() const;
  /// Neighboring ranges of tiles with about equal work. There may be fewer than asked for.
  std::vector<Interval> split(int64_t parts) const;
  std::span<const Tile> range(Interval part) const {
    return std::span(tiles).subspan(part.begin, part.size());
  }
};

/// The rows of a matrix product.
Tiling tile_matrix(int64_t rows, int64_t depth, int64_t input_stride, int64_t output_stride);

/// How the terms of a window's sum are numbered.
enum class KOrder : uint8_t {
  Taps,              ///< One term for each tap, for kernels that keep channels apart.
  TapsThenChannels,  ///< Channels vary fastest.
  ChannelsThenTaps,  ///< Taps vary fastest.
};

/// The pixels of a convolution or a pool. `input` covers one group's channels. Offsets count from
/// the first element of each layout.
///
/// Pixels share a tile only if the same taps fall inside the image, so the padding is never read.
/// A tile's scale counts the taps in the padding too if `counts_padding`.
Tiling tile_windows(const std::vector<prim::Window>& windows, const Layout& input,
                    const Layout& output, KOrder order, bool counts_padding = false);

}  // namespace taper::cpu
