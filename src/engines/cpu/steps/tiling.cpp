#include "engines/cpu/steps/tiling.h"

#include "base/memory_limit.h"

namespace taper::cpu {
namespace {

using prim::Window;

struct Pixel {
  int64_t input;
  int64_t output;
};

/// Neighboring outputs along one axis whose windows have the same taps inside the image.
struct Band {
  Interval outputs;
  Interval taps;
  int64_t padded_taps;
};

std::vector<Band> bands_of(const Window& window, int64_t input_size, int64_t output_size) {
  std::vector<Band> bands;
  for (int64_t output = 0; output < output_size; ++output) {
    const auto taps_below = [&](int64_t position) {
      return std::clamp<int64_t>(ceil_div(position - window.source(output, 0), window.dilation), 0,
                                 window.size);
    };
    const Band band{{output, output + 1},
                    {taps_below(0), taps_below(input_size)},
                    taps_below(input_size + window.pad_after)};
    if (!bands.empty() && bands.back().taps == band.taps &&
        bands.back().padded_taps == band.padded_taps) {
      ++bands.back().outputs.end;
    } else {
      bands.push_back(band);
    }
  }
  return bands;
}

/// Pixels and taps that span the axes so far. Offsets count from the first tap inside the image.
struct Region {
  std::vector<Pixel> pixels;
  std::vector<Run> taps;
  int64_t padded_taps = 1;

  Region extended(const Band& band, const Window& window, int64_t input_stride,
                  int64_t output_stride) const {
    Region longer{{}, {}, padded_taps * band.padded_taps};
    for (const Pixel& pixel : pixels) {
      for (int64_t output = band.outputs.begin; output < band.outputs.end; ++output) {
        const int64_t source = band.taps.size() > 0 ? window.source(output, band.taps.begin) : 0;
        longer.pixels.push_back(
            {pixel.input + (source * input_stride), pixel.output + (output * output_stride)});
      }
    }
    for (const Run& outer : taps) {
      for (int64_t tap = band.taps.begin; tap < band.taps.end; ++tap) {
        longer.taps.push_back(
            {static_cast<int32_t>(outer.offset +
                                  ((tap - band.taps.begin) * window.dilation * input_stride)),
             static_cast<int32_t>((outer.k * window.size) + tap), 1});
      }
    }
    return longer;
  }
};

/// The runs for a region's taps, joined wherever both terms and inputs are adjacent.
std::vector<Run> runs_of(const std::vector<Run>& taps, KOrder order, int32_t all_taps,
                         int32_t channels, int32_t channel_stride) {
  if (order == KOrder::Taps) return taps;
  std::vector<Run> runs;
  const auto append = [&](Run run) {
    if (!runs.empty() && runs.back().k + runs.back().length == run.k &&
        runs.back().offset + runs.back().length == run.offset) {
      runs.back().length += run.length;
    } else {
      runs.push_back(run);
    }
  };
  if (order == KOrder::TapsThenChannels) {
    for (const Run& tap : taps) append({tap.offset, tap.k * channels, channels});
    return runs;
  }
  // Shorter runs cost more to start than their terms do one by one.
  constexpr int32_t kShortestRun = 8;
  const bool joins = std::ssize(taps) >= kShortestRun &&
                     taps[kShortestRun - 1].offset == taps[0].offset + kShortestRun - 1;
  for (int32_t channel = 0; channel < channels; ++channel) {
    for (const Run& tap : taps) {
      const Run term{tap.offset + (channel * channel_stride), (channel * all_taps) + tap.k, 1};
      joins ? append(term) : runs.push_back(term);
    }
  }
  return runs;
}

/// Tiles of equal heights are quicker than full ones followed by a very low one.
void add_tiles(Tiling& tiling, const std::vector<Pixel>& pixels, const std::vector<Run>& runs,
               float scale) {
  const auto first_run = static_cast<int32_t>(tiling.runs.size());
  tiling.runs.insert(tiling.runs.end(), runs.begin(), runs.end());
  const bool has_lone_terms =
      !runs.empty() && std::ranges::all_of(runs, [](const Run& run) { return run.length == 1; });
  const int64_t count = ceil_div(std::ssize(pixels), kTileRows);
  for (int64_t k = 0; k < count; ++k) {
    const Interval rows = even_share(std::ssize(pixels), count, k);
    Tile tile{{},
              {},
              static_cast<int32_t>(rows.size()),
              first_run,
              static_cast<int32_t>(tiling.runs.size()),
              scale,
              tiling.regions,
              has_lone_terms};
    for (int64_t row = 0; row < rows.size(); ++row) {
      tile.input[row] = static_cast<int32_t>(pixels[rows.begin + row].input);
      tile.output[row] = static_cast<int32_t>(pixels[rows.begin + row].output);
    }
    tiling.tiles.push_back(tile);
  }
  ++tiling.regions;
}

/// Padding may have enlarged a tensor since the engine agreed to take it.
void require_32_bits(int64_t elements) {
  if (elements > INT32_MAX)
    unsupported("a layer spans {} elements, and the CPU engine's limit is {}", elements, INT32_MAX);
}

void require_room_for(int64_t pixels) {
  require_memory(static_cast<double>(pixels), sizeof(Pixel) + (sizeof(Tile) / kTileRows));
}

}  // namespace

int64_t Tiling::rows() const {
  int64_t count = 0;
  for (const Tile& tile : tiles) count += tile.rows;
  return count;
}

std::vector<std::span<const Run>> Tiling::region_runs() const {
  std::vector<std::span<const Run>> all(regions);
  for (const Tile& tile : tiles)
    all[tile.region] = std::span(runs).subspan(tile.first_run, tile.end_run - tile.first_run);
  return all;
}

std::vector<Interval> Tiling::split(int64_t parts) const {
  // A tile with fewer rows than this waits for weights rather than for multiplications.
  constexpr int32_t kCheapestRows = 3;
  Dims terms_before = {0};
  for (const Run& run : runs) terms_before.push_back(terms_before.back() + run.length);
  Dims work_before = {0};
  for (const Tile& tile : tiles) {
    const int64_t terms = 1 + terms_before[tile.end_run] - terms_before[tile.first_run];
    work_before.push_back(work_before.back() + (terms * std::max(tile.rows, kCheapestRows)));
  }
  std::vector<Interval> ranges;
  for (int64_t part = 0, begin = 0; part < parts; ++part) {
    const int64_t target = even_share(work_before.back(), parts, part).end;
    int64_t end = std::ranges::lower_bound(work_before, target) - work_before.begin();
    if (end > 0 && target - work_before[end - 1] < work_before[end] - target) --end;
    if (end > begin) ranges.push_back({begin, end});
    begin = std::max(begin, end);
  }
  return ranges;
}

Tiling tile_matrix(int64_t rows, int64_t depth, int64_t input_stride, int64_t output_stride) {
  require_32_bits(std::max(((rows - 1) * input_stride) + depth, rows * output_stride));
  require_room_for(rows);
  std::vector<Pixel> pixels;
  pixels.reserve(rows);
  for (int64_t row = 0; row < rows; ++row)
    pixels.push_back({row * input_stride, row * output_stride});
  Tiling tiling;
  add_tiles(tiling, pixels, {{0, 0, static_cast<int32_t>(depth)}}, 1);
  return tiling;
}

Tiling tile_windows(const std::vector<Window>& windows, const Layout& input, const Layout& output,
                    KOrder order, bool counts_padding) {
  require_32_bits(
      std::max(extent(input.shape, input.strides), extent(output.shape, output.strides)));
  require_room_for(output.element_count() / output.shape[1]);
  // In all regions together.
  auto runs = static_cast<double>(order == KOrder::ChannelsThenTaps ? input.shape[1] : 1);
  std::vector<Region> regions = {{{}, {{0, 0, 1}}}};
  for (int64_t image = 0; image < input.shape[0]; ++image)
    regions[0].pixels.push_back({image * input.strides[0], image * output.strides[0]});
  int32_t all_taps = 1;
  for (size_t axis = 2; axis < input.shape.size(); ++axis) {
    const Window& window = windows[axis - 2];
    const std::vector<Band> bands = bands_of(window, input.shape[axis], output.shape[axis]);
    runs *= static_cast<double>(bands.size()) *
            static_cast<double>(std::min(window.size, input.shape[axis]));
    require_memory(runs, 2 * sizeof(Run));
    require_32_bits(all_taps * window.size);
    std::vector<Region> longer;
    for (const Region& region : regions) {
      for (const Band& band : bands)
        longer.push_back(region.extended(band, window, input.strides[axis], output.strides[axis]));
    }
    regions = std::move(longer);
    all_taps *= static_cast<int32_t>(window.size);
  }

  Tiling tiling;
  for (const Region& region : regions) {
    const int64_t counted = counts_padding ? region.padded_taps : std::ssize(region.taps);
    add_tiles(tiling, region.pixels,
              runs_of(region.taps, order, all_taps, static_cast<int32_t>(input.shape[1]),
                      static_cast<int32_t>(input.strides[1])),
              1 / static_cast<float>(counted));
  }
  if (regions.size() > 1)
    std::ranges::sort(tiling.tiles, {},
                      [](const Tile& tile) { return tile.output[tile.rows / 2]; });
  return tiling;
}

}  // namespace taper::cpu
