#include "engines/cpu/steps/stencil.h"

#include "base/memory_limit.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/kernels/stencil.h"
#include "engines/cpu/steps/gemm.h"
#include "graph/quantized_weights.h"

namespace taper::cpu {
namespace {

/// The floats of a tile that stays in the first-level cache.
constexpr int64_t kTileFloats = 8192;

/// One spatial axis. An image with fewer than three gets leading ones of size 1.
struct StencilAxis {
  prim::Window window;
  int64_t input = 1;
  int64_t stride = 0;  ///< Of the input.
  int64_t output = 1;
  int64_t at_once = 1;  ///< Outputs in a tile.

  int64_t tiles() const { return ceil_div(output, at_once); }
  Interval tile(int64_t index) const {
    return {index * at_once, std::min((index + 1) * at_once, output)};
  }

  /// The taps of an output that lie in `range`.
  Interval taps_within(int64_t position, Interval range) const {
    const int64_t origin = window.source(position, 0);
    return {std::max<int64_t>(ceil_div(range.begin - origin, window.dilation), 0),
            std::min(ceil_div(range.end - origin, window.dilation), window.size)};
  }

  std::vector<float> mean_scales(bool counts_padding) const {
    const Interval counted = counts_padding ? Interval{-window.pad_before, input + window.pad_after}
                                            : Interval{0, input};
    std::vector<float> scales(output);
    for (int64_t k = 0; k < output; ++k)
      scales[k] = 1 / static_cast<float>(taps_within(k, counted).size());
    return scales;
  }
};

/// How the input of some output rows and columns is copied with its padding: as [channel, tap in
/// depth, row, phase, column], where the phases of a stride make each tap's columns adjacent.
struct StencilTile {
  std::array<StencilAxis, 3> axes;
  int64_t channels;  ///< That one group reads.
  int64_t rows;
  int64_t pitch;

  StencilTile(const std::vector<prim::Window>& windows, const Layout& input,
              const SmallDims& output, int64_t group_channels)
      : channels(group_channels) {
    for (size_t k = 0; k < windows.size(); ++k)
      axes[3 - windows.size() + k] = {windows[k], input.shape[k + 2], input.strides[k + 2],
                                      output[k + 2]};
    auto& [depth, down, across] = axes;
    const int64_t lines = channels * depth.window.size * phases();
    const int64_t columns = kTileFloats / (lines * (down.output > 1 ? 4 * down.window.span() : 1));
    across.at_once =
        std::min(across.output, round_up(std::max({columns, reach(), int64_t{128}}), 64));
    pitch = across.at_once + reach();
    const int64_t fitting =
        (((kTileFloats / (lines * pitch)) - down.window.span()) / down.window.stride) + 1;
    down.at_once =
        std::min(down.output, std::max(fitting, down.window.span() / down.window.stride + 1));
    rows = ((down.at_once - 1) * down.window.stride) + down.window.span();
  }

  int64_t phases() const { return std::min(axes[2].window.stride, axes[2].window.span()); }
  int64_t reach() const { return (axes[2].window.span() - 1) / axes[2].window.stride; }
  int64_t row_floats() const { return phases() * pitch; }
  double floats() const {
    return static_cast<double>(channels * axes[0].window.size) * static_cast<double>(rows) *
           static_cast<double>(row_floats());
  }

  /// Calls `action(tile offset, offset in a plane)` for each tap, in the order of a filter's
  /// weights.
  void for_each_tap(const auto& action) const {
    const auto& [depth, down, across] = axes;
    for (int64_t plane = 0; plane < channels * depth.window.size; ++plane) {
      const int64_t z = plane % depth.window.size * depth.window.dilation;
      for (int64_t y = 0; y < down.window.span(); y += down.window.dilation) {
        for (int64_t x = 0; x < across.window.span(); x += across.window.dilation) {
          action((((plane * rows) + y) * row_floats()) + (x % across.window.stride * pitch) +
                     (x / across.window.stride),
                 (((z * down.input) + y) * across.input) + x);
        }
      }
    }
  }

  void fill(float* tile, const float* image, int64_t channel_stride,
            std::array<Interval, 3> outputs, float padding) const {
    const auto& [depth, down, across] = axes;
    const int64_t top = down.window.source(outputs[1].begin, 0);
    const int64_t bottom = down.window.source(outputs[1].end - 1, down.window.size - 1) + 1;
    const Interval inside{std::max<int64_t>(top, 0), std::min(bottom, down.input)};
    const int64_t left = across.window.source(outputs[2].begin, 0);
    const bool is_padded =
        inside != Interval{top, bottom} || left < 0 ||
        across.window.source(outputs[2].end - 1, across.window.size - 1) >= across.input;
    const int64_t step = across.window.stride;
    for (int64_t plane = 0; plane < channels * depth.window.size;
         ++plane, tile += rows * row_floats()) {
      const int64_t z = depth.window.source(outputs[0].begin, plane % depth.window.size);
      const bool is_outside = z < 0 || z >= depth.input || inside.size() <= 0;
      if (is_padded || is_outside)
        copy_block_simd({tile, {0, 1}, &padding, {0, 0}, {1, rows * row_floats()}, sizeof(float)});
      for (int64_t phase = 0; phase < phases() && !is_outside; ++phase) {
        const Interval columns{
            std::max<int64_t>(ceil_div(-left - phase, step), 0),
            std::min(ceil_div(across.input - left - phase, step), outputs[2].size() + reach())};
        if (columns.size() <= 0) continue;
        const float* first = image + (plane / depth.window.size * channel_stride) +
                             (z * depth.stride) + (inside.begin * down.stride) + left + phase +
                             (columns.begin * step);
        copy_block_simd(
            {tile + ((inside.begin - top) * row_floats()) + (phase * pitch) + columns.begin,
             {row_floats(), 1},
             first,
             {down.stride, step},
             {inside.size(), columns.size()},
             sizeof(float)});
      }
    }
  }
};

struct StencilStep {
  Stencil::Kind kind;
  StencilTile tile;
  Place input;
  Destination to;
  int64_t groups;
  Address weights = {};
  std::vector<int32_t> taps = {};
  std::vector<int32_t> labels = {};
  std::array<std::vector<float>, 3> scales = {};
  // For each thread.
  Place tiles = {};
  Place extra = {};  ///< A tile's winners, or its rows' scales.

  /// Turns the winning taps into positions in the image. If none won, the first real one does.
  void store_positions(const int32_t* winners, const std::array<Interval, 3>& outputs,
                       int64_t* positions) const {
    const auto& [depth, down, across] = tile.axes;
    for (int64_t y = outputs[1].begin; y < outputs[1].end; ++y, positions += across.output) {
      const int64_t origin =
          ((depth.window.source(outputs[0].begin, 0) * down.input) + down.window.source(y, 0)) *
          across.input;
      for (int64_t x = outputs[2].begin; x < outputs[2].end; ++x, ++winners) {
        int64_t& position = positions[x - outputs[2].begin] =
            origin + across.window.source(x, 0) + *winners;
        if (*winners != Stencil::kNoTap) continue;
        position = 0;
        for (size_t k = 0; k < 3 && position >= 0; ++k) {
          const int64_t at = std::array{outputs[0].begin, y, x}[k];
          const Interval real = tile.axes[k].taps_within(at, {0, tile.axes[k].input});
          position = real.size() <= 0 ? -1
                                      : (position * tile.axes[k].input) +
                                            tile.axes[k].window.source(at, real.begin);
        }
      }
    }
  }

  void run_tile(const Frame& frame, int64_t index, int thread) const {
    std::array<Interval, 3> outputs;
    for (size_t k = 3; k-- > 0; index /= tile.axes[k].tiles())
      outputs[k] = tile.axes[k].tile(index % tile.axes[k].tiles());
    const auto& [depth, down, across] = tile.axes;
    const int64_t group = index % groups;
    float* const staged = frame.floats(tiles) + (thread * tiles.strides()[0]);
    float* const own = frame.floats(extra) + (thread * extra.strides()[0]);
    tile.fill(staged,
              frame.floats(input) + (index / groups * input.strides()[0]) +
                  (group * tile.channels * input.strides()[1]),
              input.strides()[1], outputs,
              kind >= Stencil::Max ? -std::numeric_limits<float>::infinity() : 0);

    const int64_t channels = to.output.shape()[1] / groups;
    const int64_t plane = depth.output * down.output * across.output;
    const int64_t first = (index * channels * plane) +
                          (((outputs[0].begin * down.output) + outputs[1].begin) * across.output) +
                          outputs[2].begin;
    Stencil stencil{kind,
                    staged,
                    down.window.stride * tile.row_floats(),
                    taps,
                    outputs[1].size(),
                    outputs[2].size(),
                    own,
                    outputs[2].size()};
    if (kind == Stencil::ArgMax) {
      stencil.labels = labels.data();
      run_stencil(stencil);
      return store_positions(reinterpret_cast<const int32_t*>(own), outputs,
                             static_cast<int64_t*>(frame.base(to.output)) + first);
    }
    stencil.output = frame.floats(to.output) + first;
    stencil.output_pitch = across.output;
    if (kind == Stencil::Convolution) {
      stencil.channels = channels;
      stencil.channel_stride = plane;
      stencil.weights = frame.floats(weights) + (group * channels * std::ssize(taps));
      stencil.bias = to.bias_at(frame, group * channels);
      stencil.epilogue = &to.epilogue;
      stencil.residual = to.residual_at(frame, first);
    } else if (kind == Stencil::Mean) {
      for (int64_t y = 0; y < outputs[1].size(); ++y)
        own[y] = scales[0][outputs[0].begin] * scales[1][outputs[1].begin + y];
      stencil.row_scales = own;
      stencil.column_scales = &scales[2][outputs[2].begin];
    }
    run_stencil(stencil);
  }

  void operator()(const Frame& frame) const {
    int64_t count = input.shape()[0] * groups;
    for (const StencilAxis& axis : tile.axes) count *= axis.tiles();
    const int64_t work = to.output.layout.element_count() / count * (2 + (std::ssize(taps) / 4));
    frame.for_each_range(count, work, [&](Interval range, int thread) {
      for (int64_t index = range.begin; index < range.end; ++index) run_tile(frame, index, thread);
    });
  }
};

const std::vector<prim::Window>& windows_of(const Node& node) {
  const auto* pool = node.op.as<prim::Pool>();
  return pool != nullptr ? pool->windows : node.op.as<prim::Convolution>()->windows;
}

int64_t groups_of(const Node& node) {
  const auto* convolution = node.op.as<prim::Convolution>();
  return convolution != nullptr ? convolution->groups : node.type.shape[1].value();
}

}  // namespace

bool runs_as_stencil(Planner& planner, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  if (node.type.dtype == DType::Int64) return true;
  const int64_t lanes = planner.machine().simd.lanes;
  if (node.type.shape.back().value() < lanes || group.is_int8 || group.feeder ||
      planner.has_concat_slot(group.result()))
    return false;
  const int64_t outputs = node.type.shape[1].value();
  const int64_t groups = groups_of(node);
  const bool has_few_planes =
      groups <= kMostStencilGroups && planner.shape(node.operands[0])[1] == groups;
  const bool is_narrow = 2 * (has_few_planes ? outputs / groups : outputs) <= lanes &&
                         node.type.shape.back().value() >= 4 * lanes;
  if (!is_narrow && groups != outputs) return false;
  const Layout input = planner.place(node.operands[0]).layout;
  if (!is_narrow && (input.strides.back() != 1 || input.shape[1] != outputs)) return false;
  const StencilTile tile(windows_of(node), input, planner.shape(group.head()),
                         input.shape[1] / groups);
  return tile.floats() <= static_cast<double>(planner.machine().cache_floats);
}

[[gnu::cold]] void plan_stencil(Planner& planner, const std::string& name, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const auto* pool = node.op.as<prim::Pool>();
  const Stencil::Kind kind = pool == nullptr                    ? Stencil::Convolution
                             : pool->kind == prim::Pool::Max    ? Stencil::Max
                             : pool->kind == prim::Pool::ArgMax ? Stencil::ArgMax
                                                                : Stencil::Mean;
  const Place input = planner.in_rows(node.operands[0]);
  const StencilTile tile(windows_of(node), input.layout, planner.shape(group.head()),
                         input.shape()[1] / groups_of(node));
  if (tile.floats() > INT32_MAX) unsupported("a window is too large for the CPU engine");
  require_memory(tile.floats(),
                 3 * sizeof(float));  // The tile, and at most a tap and a label for each.
  const auto bias = pool == nullptr ? std::optional(node.operands[2]) : std::nullopt;
  StencilStep step{kind, tile, input,
                   Destination(planner, group, bias, row_major_order(node.type.rank())),
                   groups_of(node)};
  if (pool == nullptr) step.weights = planner.contiguous_address(node.operands[1]);
  tile.for_each_tap([&](int64_t offset, int64_t position) {
    step.taps.push_back(static_cast<int32_t>(offset));
    if (kind == Stencil::ArgMax) step.labels.push_back(static_cast<int32_t>(position));
  });
  for (size_t k = 0; k < 3 && kind == Stencil::Mean; ++k)
    step.scales[k] = tile.axes[k].mean_scales(pool->kind == prim::Pool::PaddedMean);
  const Machine& machine = planner.machine();
  step.tiles = planner.allocate(
      DType::Float32, {machine.threads, round_up(static_cast<int64_t>(tile.floats()), 16) + 16},
      {0, 1});
  step.extra =
      planner.allocate(DType::Float32,
                       {machine.threads, tile.axes[1].at_once *
                                             (kind == Stencil::ArgMax ? tile.axes[2].at_once : 1)},
                       {0, 1});
  planner.add_step(name, std::move(step));
}

}  // namespace taper::cpu
