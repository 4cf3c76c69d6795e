#include "engines/cpu/steps/tiling.h"

#include "base/memory_limit.h"

namespace taper::cpu {
namespace {

using prim::Window;

/// The batch, and up to three spatial axes.
constexpr size_t kMostAxes = 4;

/// Neighboring outputs along one axis whose windows have the same taps inside the image.
struct Band {
  Interval outputs;
  Interval taps;
  int64_t padded_taps;
};

std::vector<Band> bands_of(const Window& window, int64_t input_size, int64_t output_size) {
  std::vector<Band> bands;
  bands.reserve(std::min(window.size, output_size) + 1);
  for (int64_t output = 0; output < output_size; output = bands.back().outputs.end) {
    const int64_t first = window.source(output, 0);
    const auto taps_below = [&](int64_t position) {
      return std::clamp<int64_t>(ceil_div(position - first, window.dilation), 0, window.size);
    };
    Band band{{output, output + 1},
              {taps_below(0), taps_below(input_size)},
              taps_below(input_size + window.pad_after)};
    // The windows that lie wholly inside are one band, however many they are.
    if (band.taps.size() == window.size) {
      band.outputs.end = std::min(
          output + 1 + ((input_size - first - window.span()) / window.stride), output_size);
    }
    if (!bands.empty() && bands.back().taps == band.taps &&
        bands.back().padded_taps == band.padded_taps) {
      bands.back().outputs.end = band.outputs.end;
    } else {
      bands.push_back(band);
    }
  }
  return bands;
}

/// What a tile costs. One of fewer than three rows waits for weights rather than for arithmetic.
int64_t work_of(const Tiling::Region& region, int64_t rows) {
  return (1 + region.k) * std::max<int64_t>(rows, 3);
}

/// Cuts a region, which is a box of pixels, into tiles, in the order of their outputs. Tiles of
/// nearly equal heights are quicker than full ones followed by a very low one.
class TileCutter {
 public:
  struct Axis {
    int64_t count = 1;
    int64_t input_step = 0;
    int64_t output_step = 0;
    int64_t index = 0;
  };

  /// `common` has all but the rows of a tile. The axes go from the innermost outwards.
  TileCutter(const Tile& common, int64_t input, int64_t output,
             const std::array<Axis, kMostAxes>& axes)
      : common_(common), input_(input), output_(output), axes_(axes) {
    for (const Axis& axis : axes) pixels_ *= axis.count;
    left_ = count_ = ceil_div(pixels_, kTileRows);
    if (count_ == 0) return;
    least_rows_ = pixels_ / count_;
    spare_rows_ = pixels_ % count_;
    for (int64_t row = 0; row < kTileRows; ++row) {
      common_.input[row] = static_cast<int32_t>(row * axes[0].input_step);
      common_.output[row] = static_cast<int32_t>(row * axes[0].output_step);
    }
  }

  int64_t pixels() const { return pixels_; }
  int64_t tiles_left() const { return left_; }
  int64_t work(const Tiling& tiling) const {
    const Tiling::Region& region = tiling.regions[common_.region];
    return (spare_rows_ * work_of(region, least_rows_ + 1)) +
           ((count_ - spare_rows_) * work_of(region, least_rows_));
  }
  /// About where the middle of the next tile lies among all outputs.
  int64_t position() const { return output_ + common_.output[kTileRows / 2]; }

  /// Writes one tile, and then those that lie before `limit`. Returns their end.
  Tile* write(Tile* next, int64_t limit) {
    do {
      next = axes_[0].index + kTileRows < axes_[0].count ? write_within_line(next, limit)
                                                         : write_across_lines(next);
    } while (left_ > 0 && position() <= limit);
    return next;
  }

 private:
  int64_t take_rows(int64_t& owed) const {
    owed += spare_rows_;
    if (owed < count_) return least_rows_;
    owed -= count_;
    return least_rows_ + 1;
  }

  /// Most tiles of a large image are written here, so the loop keeps all in registers, and fills
  /// every row of a tile. Kernels ignore the rows past the last.
  Tile* write_within_line(Tile* first, int64_t limit) {
    const Axis inner = axes_[0];
    const Tile common = common_;
    int64_t end = inner.count - kTileRows - inner.index;
    if (inner.output_step > 0 && limit < position() + (end * inner.output_step))
      end = (limit - position()) / inner.output_step;
    int64_t owed = owed_rows_;
    int64_t done = 0;
    auto input = static_cast<int32_t>(input_);
    auto output = static_cast<int32_t>(output_);
    Tile* next = first;
    for (; done == 0 || done < end; ++next) {
      *next = common;
#pragma GCC unroll 8
      for (int64_t row = 0; row < kTileRows; ++row) {
        next->input[row] = common.input[row] + input;
        next->output[row] = common.output[row] + output;
      }
      const int64_t rows = take_rows(owed);
      next->rows = static_cast<int32_t>(rows);
      done += rows;
      input += static_cast<int32_t>(rows * inner.input_step);
      output += static_cast<int32_t>(rows * inner.output_step);
    }
    owed_rows_ = owed;
    left_ -= next - first;
    axes_[0].index += done;
    input_ = input;
    output_ = output;
    return next;
  }

  Tile* write_across_lines(Tile* tile) {
    *tile = common_;
    tile->rows = static_cast<int32_t>(take_rows(owed_rows_));
    for (int32_t row = 0; row < tile->rows; ++row, advance()) {
      tile->input[row] = static_cast<int32_t>(input_);
      tile->output[row] = static_cast<int32_t>(output_);
    }
    --left_;
    return tile + 1;
  }

  void advance() {
    for (Axis& axis : axes_) {
      input_ += axis.input_step;
      output_ += axis.output_step;
      if (++axis.index < axis.count) return;
      input_ -= axis.count * axis.input_step;
      output_ -= axis.count * axis.output_step;
      axis.index = 0;
    }
  }

  Tile common_;  ///< Its rows are the offsets of neighbors along the innermost axis.
  int64_t input_;
  int64_t output_;
  std::array<Axis, kMostAxes> axes_;
  int64_t pixels_ = 1;
  int64_t count_ = 0;
  int64_t left_ = 0;
  int64_t least_rows_ = 0;
  int64_t spare_rows_ = 0;
  int64_t owed_rows_ = 0;
};

/// Makes a region of the runs from `first_run` on. Returns what all its tiles have in common.
Tile add_region(Tiling& tiling, int64_t first_run, float scale) {
  Tiling::Region region{{first_run, std::ssize(tiling.runs)}, 0};
  for (const Run& run : tiling.runs_of(region)) region.k += run.length;
  tiling.regions.push_back(region);
  return {{},
          {},
          0,
          static_cast<int32_t>(region.runs.begin),
          static_cast<int32_t>(region.runs.end),
          scale,
          static_cast<int32_t>(tiling.regions.size() - 1),
          region.k > 0 && region.k == region.runs.size()};
}

/// Merges the regions' tiles by their outputs.
void add_tiles(Tiling& tiling, std::span<TileCutter> cutters) {
  std::vector<TileCutter*> heap;
  heap.reserve(cutters.size());
  int64_t count = 0;
  for (TileCutter& cutter : cutters) {
    tiling.rows += cutter.pixels();
    tiling.work += cutter.work(tiling);
    count += cutter.tiles_left();
    if (cutter.tiles_left() > 0) heap.push_back(&cutter);
  }
  tiling.tiles.resize(count);
  Tile* next = tiling.tiles.data();
  std::ranges::make_heap(heap, std::greater{}, &TileCutter::position);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater{}, &TileCutter::position);
    next = heap.back()->write(next, heap.size() > 1 ? heap.front()->position() : INT64_MAX);
    if (heap.back()->tiles_left() == 0) {
      heap.pop_back();
    } else {
      std::ranges::push_heap(heap, std::greater{}, &TileCutter::position);
    }
  }
}

/// Padding may have enlarged a tensor since the engine agreed to take it.
void require_32_bits(int64_t elements) {
  if (elements > INT32_MAX)
    unsupported("a layer spans {} elements, and the CPU engine's limit is {}", elements, INT32_MAX);
}

void require_room_for(int64_t pixels) {
  require_memory(static_cast<double>(pixels), sizeof(Tile) / kTileRows);
}

Tiling tile_matrix(int64_t rows, int64_t k, int64_t input_stride, int64_t output_stride) {
  require_32_bits(std::max(((rows - 1) * input_stride) + k, rows * output_stride));
  require_room_for(rows);
  Tiling tiling;
  tiling.runs.push_back({0, 0, static_cast<int32_t>(k)});
  TileCutter cutter(add_region(tiling, 0, 1), 0, 0, {{{rows, input_stride, output_stride}}});
  tiling.rows = rows;
  tiling.work = cutter.work(tiling);
  tiling.tiles.resize(cutter.tiles_left());
  if (rows > 0) cutter.write(tiling.tiles.data(), INT64_MAX);
  return tiling;
}

bool has_same_pixels(const Layout& a, const Layout& b) {
  return std::equal(a.shape.begin() + 2, a.shape.end(), b.shape.begin() + 2);
}

/// The distance from each pixel of a batch of images to the next, if that is always the same.
std::optional<int64_t> pixel_step(const Layout& image) {
  const int64_t step = image.strides.back();
  int64_t expected = step;
  for (int64_t axis = image.rank() - 1; axis >= 0; --axis) {
    if (axis == 1) continue;
    if (image.shape[axis] > 1 && image.strides[axis] != expected) return std::nullopt;
    expected *= image.shape[axis];
  }
  return step;
}

/// Has a region for each choice of one band along each spatial axis.
class WindowTiler {
 public:
  WindowTiler(std::span<const Window> windows, const Layout& input, const Layout& output,
              KOrder order, bool counts_padding)
      : windows_(windows),
        input_(input),
        output_(output),
        order_(order),
        counts_padding_(counts_padding) {}

  Tiling tile() && {
    require_32_bits(
        std::max(extent(input_.shape, input_.strides), extent(output_.shape, output_.strides)));
    require_room_for(output_.element_count() / output_.shape[1]);
    // In all regions together.
    auto runs = static_cast<double>(order_ == KOrder::ChannelsThenTaps ? input_.shape[1] : 1);
    size_t regions = 1;
    for (size_t axis = 0; axis < windows_.size(); ++axis) {
      const Window& window = windows_[axis];
      bands_[axis] = bands_of(window, input_.shape[axis + 2], output_.shape[axis + 2]);
      runs *= static_cast<double>(bands_[axis].size()) *
              static_cast<double>(std::min(window.size, input_.shape[axis + 2]));
      require_memory(runs, 2 * sizeof(Run));
      require_32_bits(all_taps_ *= window.size);
      regions *= bands_[axis].size();
      tiling_.taps.push_back(std::ssize(bands_[axis]));
      for (const Band& band : bands_[axis])
        tiling_.taps.push_back((band.taps.begin * (window.size + 1)) + band.taps.end);
    }
    cutters_.reserve(regions);
    taps_.reserve(std::min(all_taps_, static_cast<int64_t>(runs)));
    tiling_.runs.reserve(static_cast<size_t>(order_ == KOrder::TapsThenChannels ? runs / 2 : runs));
    tiling_.regions.reserve(regions);
    choose_band(0);
    add_tiles(tiling_, cutters_);
    return std::move(tiling_);
  }

 private:
  void choose_band(size_t axis) {
    if (axis == windows_.size()) return add_chosen_region();
    for (const Band& band : bands_[axis]) {
      chosen_[axis] = &band;
      choose_band(axis + 1);
    }
  }

  /// Offsets count from the first tap inside the image.
  void list_taps(size_t axis, int64_t offset, int64_t number) {
    const Window& window = windows_[axis];
    for (int64_t tap = chosen_[axis]->taps.begin; tap < chosen_[axis]->taps.end; ++tap) {
      const int64_t own = (number * window.size) + tap;
      if (axis + 1 < windows_.size()) {
        list_taps(axis + 1, offset, own);
      } else {
        taps_.push_back({static_cast<int32_t>(offset), static_cast<int32_t>(own), 1});
      }
      offset += window.dilation * input_.strides[axis + 2];
    }
  }

  /// The runs for the listed taps, joined wherever both K and the inputs are adjacent.
  void add_runs() {
    std::vector<Run>& runs = tiling_.runs;
    const size_t first = runs.size();
    const auto append = [&](Run run, bool may_join) {
      if (may_join && runs.size() > first && runs.back().k + runs.back().length == run.k &&
          runs.back().offset + runs.back().length == run.offset) {
        runs.back().length += run.length;
      } else {
        runs.push_back(run);
      }
    };
    const auto channels = static_cast<int32_t>(order_ == KOrder::Taps ? 1 : input_.shape[1]);
    if (order_ != KOrder::ChannelsThenTaps) {
      for (const Run& tap : taps_)
        append({tap.offset, tap.k * channels, channels}, order_ != KOrder::Taps);
      return;
    }
    // Shorter runs cost more to start than their elements do one by one.
    constexpr int32_t kShortestRun = 8;
    const bool joins = std::ssize(taps_) >= kShortestRun &&
                       taps_[kShortestRun - 1].offset == taps_[0].offset + kShortestRun - 1;
    for (int32_t channel = 0; channel < channels; ++channel) {
      const auto offset = static_cast<int32_t>(channel * input_.strides[1]);
      const auto k = static_cast<int32_t>(channel * all_taps_);
      for (const Run& tap : taps_) append({offset + tap.offset, k + tap.k, 1}, joins);
    }
  }

  void add_chosen_region() {
    taps_.clear();
    list_taps(0, 0, 0);
    const int64_t first_run = std::ssize(tiling_.runs);
    add_runs();

    std::array<TileCutter::Axis, kMostAxes> axes;
    size_t moving = 0;
    int64_t input = 0;
    int64_t output = 0;
    int64_t padded_taps = 1;
    for (size_t axis = windows_.size(); axis-- > 0;) {
      const Band& band = *chosen_[axis];
      const Window& window = windows_[axis];
      // A band that lies wholly in the padding reads nothing.
      const int64_t stride = band.taps.size() > 0 ? input_.strides[axis + 2] : 0;
      input += window.source(band.outputs.begin, band.taps.begin) * stride;
      output += band.outputs.begin * output_.strides[axis + 2];
      padded_taps *= band.padded_taps;
      if (band.outputs.size() > 1)
        axes[moving++] = {band.outputs.size(), window.stride * stride, output_.strides[axis + 2]};
    }
    axes[moving] = {input_.shape[0], input_.strides[0], output_.strides[0]};
    const int64_t counted = counts_padding_ ? padded_taps : std::ssize(taps_);
    cutters_.emplace_back(add_region(tiling_, first_run, 1 / static_cast<float>(counted)), input,
                          output, axes);
  }

  std::span<const Window> windows_;
  const Layout& input_;
  const Layout& output_;
  KOrder order_;
  bool counts_padding_;
  int64_t all_taps_ = 1;
  std::array<std::vector<Band>, kMostAxes - 1> bands_;
  std::array<const Band*, kMostAxes - 1> chosen_ = {};
  std::vector<Run> taps_;
  std::vector<TileCutter> cutters_;
  Tiling tiling_;
};

}  // namespace

std::vector<Interval> Tiling::split(int64_t parts) const {
  if (parts == 1) return {{0, std::ssize(tiles)}};
  const auto cost = [&](const Tile& tile) { return work_of(regions[tile.region], tile.rows); };
  std::vector<Interval> ranges;
  ranges.reserve(std::min<int64_t>(parts, std::ssize(tiles)));
  for (int64_t part = 0, end = 0, done = 0; part < parts; ++part) {
    const int64_t begin = end;
    const int64_t target = even_share(work, parts, part).end;
    if (regions.size() == 1 || part + 1 == parts) {
      end = even_share(std::ssize(tiles), parts, part).end;
    } else {
      while (end < std::ssize(tiles) && 2 * (target - done) >= cost(tiles[end]))
        done += cost(tiles[end++]);
    }
    if (end > begin) ranges.push_back({begin, end});
  }
  return ranges;
}

template <typename Make>
const Tiling& Tilings::find_or_make(const Key& key, const Make& make) {
  // Layers of one geometry lie close together, and a long search would make planning quadratic.
  constexpr int kMostTried = 16;
  auto known = all_.begin();
  for (int tried = 0; known != all_.end() && tried < kMostTried; ++known, ++tried) {
    if (known->first[0] == key[0] && known->first == key) return known->second;
  }
  const Tiling& made = all_.emplace_front(key, make()).second;
  bytes_ += static_cast<int64_t>(sizeof(all_.front()) + (made.tiles.size() * sizeof(Tile)) +
                                 (made.runs.capacity() * sizeof(Run)));
  return made;
}

const Tiling& Tilings::of_matrix(int64_t rows, int64_t k, int64_t input_stride,
                                 int64_t output_stride) {
  return find_or_make({k, input_stride, output_stride, rows},
                      [&] { return tile_matrix(rows, k, input_stride, output_stride); });
}

const Tiling& Tilings::of_pixels(const Layout& input, const Layout& output) {
  static constexpr std::array<Window, kMostAxes - 1> kPixel = {};
  return of_windows(std::span(kPixel).first(input.rank() - 2), input, output,
                    KOrder::TapsThenChannels);
}

const Tiling& Tilings::of_windows(std::span<const Window> windows, const Layout& input,
                                  const Layout& output, KOrder order, bool counts_padding) {
  // A pointwise convolution is usually a plain matmul, which is much quicker to tile.
  if (order == KOrder::TapsThenChannels &&
      std::ranges::count(windows, Window{}) == std::ssize(windows) &&
      has_same_pixels(input, output)) {
    const std::optional<int64_t> input_step = pixel_step(input);
    const std::optional<int64_t> output_step = pixel_step(output);
    if (input_step && output_step) {
      return of_matrix(output.element_count() / output.shape[1], input.shape[1], *input_step,
                       *output_step);
    }
  }
  Key key = {};
  auto* next = key.data();
  for (const SmallDims* dims : {&input.strides, &output.strides, &input.shape, &output.shape})
    next = std::ranges::copy(*dims, next).out;
  for (const Window& w : windows)
    next =
        std::ranges::copy(std::array{w.size, w.stride, w.dilation, w.pad_before, w.pad_after}, next)
            .out;
  std::ranges::copy(std::array<int64_t, 3>{std::ssize(windows), static_cast<int64_t>(order),
                                           counts_padding ? 1 : 0},
                    key.end() - 3);
  return find_or_make(
      key, [&] { return WindowTiler(windows, input, output, order, counts_padding).tile(); });
}

}  // namespace taper::cpu
