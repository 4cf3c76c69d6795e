// 3x3 convolution as 36 GEMMs, one for each point of a transformed patch.
//
// The transforms mix a patch's pixels, and so spread rounding errors and NaNs among its outputs.
// Patches and filters for which that would show are convolved directly.
#include "engines/cpu/steps/winograd.h"

#include <utility>

#include "base/elements.h"
#include "engines/cpu/steps/direct.h"
#include "engines/cpu/steps/int16_panels.h"
#include "engines/cpu/steps/winograd_filter.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

/// Keeps the 36 planes of points off each other's cache sets.
constexpr int64_t kPlaneGap = 16;
/// A GEMM of fewer rows waits for its weights to come from memory: a core multiplies some 50
/// billion floats a second, and reads 2 billion.
constexpr int64_t kBreakEvenRows = 24;
/// Transforming one point, with its store and reload, takes as long as this many multiply-adds.
constexpr int64_t kTransformCost = 24;
/// The output transform magnifies the error of int16 points, which short groups keep small.
constexpr int64_t kLongestPointGroup = 128;

int64_t patches_along(int64_t size) { return ceil_div(size, kPatchOutputs); }
int64_t count_patches(const SmallDims& output) {
  return output[0] * patches_along(output[2]) * patches_along(output[3]);
}

/// Its panels are [3, 3, inputs, columns]. A direct convolution finds the same ones in the store.
PackedMatrices pack_taps(Planner& planner, NodeId filter) {
  return pack_matrices(planner, filter, {1, KOrder::TapsThenChannels}, planner.machine().simd);
}

// These two are made from those panels, so that a folded batch norm is not computed again.

const float* channel_gains(Planner& planner, NodeId filter, const PackedMatrices& taps) {
  const int64_t inputs = planner.shape(filter)[1];
  return planner.packed_floats(filter, {"gains"}, inputs, [&](float* gains) {
    measure_gains(taps.panels, taps.constant(), planner.graph()[filter].op.is<prim::Dequantize>(),
                  std::span(gains, inputs));
  });
}

/// A matrix for each point.
PackedMatrices transform_filter(Planner& planner, NodeId filter, const PackedMatrices& taps,
                                const Panels& panels, int64_t patches) {
  const auto transform = [&](float* points) {
    planner.pool().for_each(panels.count(), [&](int64_t panel, int /*thread*/) {
      winograd_weights(taps.constant() + taps.panels.offset(panel),
                       panels.k() * panels.width(panel), points + panels.offset(panel),
                       panels.floats());
    });
  };
  const int64_t floats = kPatchPoints * panels.floats();
  if (const Int16Shape shape{panels, kPatchPoints, panels.k(), kLongestPointGroup};
      planner.allows_fp16() && int16_pays(planner.machine(), shape, patches)) {
    const auto rounded =
        pack_int16(planner, filter, {"int16 winograd"}, shape, planner.machine().simd, [&] {
          Tensor points(DType::Float32, {floats});
          transform(static_cast<float*>(points.mutable_data()));
          return points;
        });
    if (rounded) return *rounded;
  }
  return {panels, {planner.packed_floats(filter, {"winograd"}, floats, transform)}};
}

/// Transformed patches and their products, as [point, patch, channel].
struct Workspace {
  int64_t input_width;
  int64_t output_width;
  int64_t patches;

  int64_t input_plane() const { return (patches * input_width) + kPlaneGap; }
  int64_t output_plane() const { return (patches * output_width) + kPlaneGap; }
  int64_t floats() const { return kPatchPoints * (input_plane() + output_plane()); }
  float* products(float* memory) const { return memory + (kPatchPoints * input_plane()); }
};

/// Convolves a patch whose pixels were put in the place of its points.
class DirectPatch {
 public:
  DirectPatch(Planner& planner, const PackedMatrices& taps, int64_t inputs, int64_t pixel_stride,
              const Layout& output)
      : taps_(taps) {
    constexpr std::array<prim::Window, 2> kWindows = {{{.size = 3}, {.size = 3}}};
    const auto last = [&](int64_t axis) { return ((output.shape[axis] - 1) % kPatchOutputs) + 1; };
    for (size_t next = 0; const int64_t rows : {kPatchOutputs, last(2)}) {
      for (const int64_t columns : {kPatchOutputs, last(3)}) {
        tilings_[next++] = &planner.tilings().of_windows(
            kWindows,
            {{1, inputs, rows + 2, columns + 2}, {0, 1, kPatchInputs * pixel_stride, pixel_stride}},
            {{1, output.shape[1], rows, columns}, output.strides}, KOrder::TapsThenChannels);
      }
    }
    block_ = cache_block(planner.machine(), taps,
                         k_block_size(taps.panels, std::ssize(tilings_[0]->tiles)));
  }

  void operator()(const float* pixels, const PatchOutput& patch) const {
    const Tiling& tiling =
        *tilings_[(patch.rows < kPatchOutputs ? 2 : 0) + (patch.columns < kPatchOutputs ? 1 : 0)];
    multiply(tiling.tiles, tiling.runs.data(), taps_, {0, taps_.panels.count()},
             {0, taps_.panels.k()}, block_,
             {pixels,
              static_cast<const std::byte*>(taps_.address.constant),
              {patch.output, patch.bias, patch.epilogue, patch.residual}});
  }

 private:
  PackedMatrices taps_;
  CacheBlock block_{};
  /// For a whole patch, and those at the right, bottom and corner.
  std::array<const Tiling*, 4> tilings_ = {};
};

struct WinogradStep {
  Place input;
  Destination to;
  PackedMatrices weights;
  CacheBlock weight_block;
  const float* zeros;
  int64_t pad_top;
  int64_t pad_left;
  int64_t patches;
  /// With several blocks, each thread takes whole blocks through all three stages in its own
  /// cache. With one, the threads share each stage, and the weights are read only once.
  int64_t blocks;
  Workspace space;
  Address shared_memory;  ///< For that, with one block.
  ThreadScratch own_memory;
  /// For a block of `space.patches`, and for one of a patch fewer.
  std::array<GemmRows, 2> rows;
  ThreadScratch prepared;  ///< One point's rows, if the microkernel needs them prepared.
  const float* gains;
  Place kinds;  ///< Of each patch.
  DirectPatch direct;
  const float* slopes;  ///< Null without a leaky ReLU.

  PatchKind& kind_of(const Frame& frame, int64_t patch) const {
    return reinterpret_cast<PatchKind*>(frame.bytes(kinds))[patch];
  }

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t rows;  ///< Of outputs from there.
    int64_t columns;
  };

  Corner corner_of(int64_t patch) const {
    const SmallDims& shape = to.output.shape();
    const int64_t down = patches_along(shape[2]);
    const int64_t across = patches_along(shape[3]);
    const int64_t y = patch / across % down * kPatchOutputs;
    const int64_t x = patch % across * kPatchOutputs;
    return {patch / across / down, y, x, std::min(kPatchOutputs, shape[2] - y),
            std::min(kPatchOutputs, shape[3] - x)};
  }

  void transform_input(const Frame& frame, int64_t patch, float* points) const {
    const Corner corner = corner_of(patch);
    const SmallDims& shape = input.shape();
    const SmallDims& strides = input.strides();
    const float* image = frame.floats(input) + (corner.image * strides[0]);
    PatchInput source;
    source.channels = shape[1];
    source.rows = corner.rows;
    source.columns = corner.columns;
    auto* pixel = source.pixels.data();
    for (int64_t y = corner.y - pad_top; y < corner.y - pad_top + kPatchInputs; ++y) {
      for (int64_t x = corner.x - pad_left; x < corner.x - pad_left + kPatchInputs; ++x) {
        *pixel++ = y >= 0 && y < shape[2] && x >= 0 && x < shape[3]
                       ? image + (y * strides[2]) + (x * strides[3])
                       : zeros;
      }
    }
    const PatchKind kind = kind_of(frame, patch) = classify_patch(source, gains);
    // Pixels that no output reads would round a patch at the edge differently from the others.
    if (kind == PatchKind::Flat) source.pixels.fill(source.pixels.front());
    if (kind != PatchKind::Uneven) return winograd_input(source, points, space.input_plane());
    for (int64_t k = 0; k < kPatchPoints; ++k)
      std::copy_n(source.pixels[k], source.channels, points + (k * space.input_plane()));
  }

  void multiply_point(const Frame& frame, int64_t point, int64_t count, float* workspace,
                      int thread) const {
    const GemmRows& own = rows[space.patches - count];
    const float* points = workspace + (point * space.input_plane());
    if (own.preparation != nullptr) {
      float* const rounded = frame.floats(prepared, thread);
      weights.prepare(own.preparation->tiles, own.length, point, std::exchange(points, rounded),
                      rounded);
    }
    const auto matrix = [&](int64_t index) {
      return frame.bytes(weights.address) + (index % kPatchPoints * weights.matrix_bytes());
    };
    multiply(own.tiling->tiles, own.tiling->runs.data(), weights, {0, weights.panels.count()},
             {0, weights.panels.k()}, weight_block,
             {.input = points,
              .packed = matrix(point),
              .to = {space.products(workspace) + (point * space.output_plane())},
              .upcoming = matrix(point + 1)});
  }

  void transform_output(const Frame& frame, int64_t patch, const float* points,
                        const float* products) const {
    const Corner corner = corner_of(patch);
    const SmallDims& strides = to.output.strides();
    const int64_t at =
        (corner.image * strides[0]) + (corner.y * strides[2]) + (corner.x * strides[3]);
    const PatchKind kind = kind_of(frame, patch);
    const PatchOutput result{products,
                             space.output_plane(),
                             to.output.shape()[1],
                             corner.rows,
                             corner.columns,
                             strides[2],
                             strides[3],
                             frame.floats(to.output) + at,
                             to.bias_at(frame),
                             &to.epilogue,
                             to.residual_at(frame, at),
                             kind == PatchKind::Flat,
                             slopes};
    if (kind != PatchKind::Uneven) return winograd_output(result);
    direct(points, result);
    if (slopes != nullptr) leak_patch(result);
  }

  /// `for_each(count, body)` runs each stage's loop.
  void run_block(const Frame& frame, Interval block, float* workspace, const auto& for_each) const {
    for_each(block.size(), [&](int64_t k, int /*thread*/) {
      transform_input(frame, block.begin + k, workspace + (k * space.input_width));
    });
    const std::span own(&kind_of(frame, block.begin), block.size());
    if (std::ranges::count(own, PatchKind::Uneven) < block.size()) {
      for_each(kPatchPoints, [&](int64_t point, int thread) {
        multiply_point(frame, point, block.size(), workspace, thread);
      });
    }
    for_each(block.size(), [&](int64_t k, int /*thread*/) {
      transform_output(frame, block.begin + k, workspace + (k * space.input_width),
                       space.products(workspace) + (k * space.output_width));
    });
  }

  void operator()(const Frame& frame) const {
    const auto serial = [](Interval range, int thread, const auto& body) {
      for (int64_t k = range.begin; k < range.end; ++k) body(k, thread);
    };
    if (blocks == 1) {
      return run_block(
          frame, {0, patches}, frame.floats(shared_memory), [&](int64_t count, const auto& body) {
            frame.for_each_range(count, kSmallestTask,
                                 [&](Interval range, int thread) { serial(range, thread, body); });
          });
    }
    frame.pool.for_each(blocks, [&](int64_t block, int thread) {
      run_block(frame, even_share(patches, blocks, block), frame.floats(own_memory, thread),
                [&](int64_t count, const auto& body) { serial({0, count}, thread, body); });
    });
  }
};

int64_t choose_blocks(const Machine& machine, int64_t patches, int64_t inputs, int64_t outputs) {
  // Sharing each stage moves the patches between cores, which pays only to save reading weights
  // that do not fit in a core's cache.
  const bool weights_stay_cached = kPatchPoints * inputs * outputs <= machine.cache_floats;
  if (patches <= (weights_stay_cached ? kTileRows : kBreakEvenRows + kTileRows) * machine.threads)
    return 1;
  const int64_t cached = machine.cache_floats / 2 / (kPatchPoints * (inputs + outputs));
  return round_up(ceil_div(patches, std::max(cached, kBreakEvenRows)), machine.threads);
}

const float* slopes_of(Planner& planner, const Group& group) {
  if (!group.slopes) return nullptr;
  return planner
      .cached(group.result(), {"slopes"},
              [&, id = *group.slopes] {
                std::vector<float> slopes = widen<float>(evaluate_constant(planner.graph(), id));
                slopes.resize(planner.shape(group.head())[1], slopes[0]);
                return slopes;
              })
      .data();
}

}  // namespace

[[gnu::cold]] std::optional<WinogradFilter> winograd_filter(Planner& planner, NodeId convolution) {
  const Node& node = planner.graph()[convolution];
  const prim::Convolution& op = *node.op.as<prim::Convolution>();
  const auto fits = [](const prim::Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  if (op.groups != 1 || op.windows.size() != 2 || !std::ranges::all_of(op.windows, fits) ||
      !planner.graph()[node.operands[1]].is_constant || product(planner.shape(convolution)) == 0)
    return std::nullopt;
  const bool is_quantized = planner.graph()[node.operands[1]].op.is<prim::Dequantize>();
  // With dot products, a direct sum of bytes is as quick, and its filter stays small.
  const bool is_direct_quick =
      planner.activation_bits() == 8 && planner.machine().int8_sums == Int8Sums::InInt32;
  if (is_quantized &&
      (!planner.allows_fp16() || is_direct_quick || computes_in_int8(planner.graph(), convolution)))
    return std::nullopt;

  // Costs in multiply-adds.
  const int64_t lanes = planner.machine().simd.lanes;
  const SmallDims shape = planner.shape(convolution);
  const int64_t inputs = planner.shape(node.operands[0])[1];
  const int64_t outputs = round_up(shape[1], lanes);
  const int64_t patches = count_patches(shape);
  const int64_t direct =
      9 * inputs * outputs * std::max(shape[0] * shape[2] * shape[3], kBreakEvenRows);
  const int64_t winograd =
      kPatchPoints * ((inputs * outputs * std::max(patches, kBreakEvenRows)) +
                      (patches * (round_up(inputs, lanes) + outputs) * kTransformCost));
  if (winograd >= direct) return std::nullopt;
  const PackedMatrices taps = pack_taps(planner, node.operands[1]);
  const float* gains = channel_gains(planner, node.operands[1], taps);
  if (*gains == 0) return std::nullopt;
  return WinogradFilter{taps, gains};
}

[[gnu::cold]] void plan_winograd(Planner& planner, const std::string& name, const Group& group,
                                 const WinogradFilter& filter) {
  const Node& node = planner.graph()[group.head()];
  const Machine& machine = planner.machine();
  const Place input = with_channels_last(planner, node.operands[0]);
  const Destination to(planner, group, node.operands[2], channels_last_order(4));
  const int64_t inputs = input.shape()[1];
  const int64_t input_width = round_up(inputs, machine.simd.lanes);
  const int64_t output_width = round_up(to.output.shape()[1], machine.simd.lanes);
  const int64_t patches = count_patches(to.output.shape());
  const int64_t blocks = choose_blocks(machine, patches, input_width, output_width);
  const Workspace space{input_width, output_width, ceil_div(patches, blocks)};
  // The products keep their padding, so that the output transform reads whole vectors.
  const PackedMatrices weights = transform_filter(
      planner, node.operands[1], filter.taps, Panels(inputs, output_width, machine.simd), patches);
  const auto rows_of = [&](int64_t count) {
    return matrix_rows(planner, {.layout = {{count, inputs}, {input_width, 1}}}, inputs, weights);
  };
  const int64_t prepared_floats =
      weights.kernel->prepare != nullptr ? space.patches * weights.prepared_length(inputs) : 0;

  const std::vector<float>& zeros =
      planner.cached(group.head(), {"zeros"}, [&] { return std::vector<float>(inputs); });
  const std::vector<prim::Window>& windows = node.op.as<prim::Convolution>()->windows;
  planner.add_step(
      planner.label("{}{}", weights.kernel->name, name),
      WinogradStep{input,
                   to,
                   weights,
                   cache_block(machine, weights, weights.panels.k()),
                   zeros.data(),
                   windows[0].pad_before,
                   windows[1].pad_before,
                   patches,
                   blocks,
                   space,
                   Address::of(planner.allocate_floats(blocks == 1 ? space.floats() : 0)),
                   planner.thread_scratch(blocks == 1 ? 0 : space.floats()),
                   {rows_of(space.patches), rows_of(space.patches - 1)},
                   planner.thread_scratch(prepared_floats),
                   filter.gains,
                   planner.allocate(DType::UInt8, {patches}, {0}),
                   DirectPatch(planner, filter.taps, inputs, space.input_plane(), to.output.layout),
                   slopes_of(planner, group)});
}

}  // namespace taper::cpu
