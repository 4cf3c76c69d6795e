#include "engines/cpu/steps/depthwise.h"

#include <bit>

#include "engines/cpu/kernels/depthwise.h"
#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/direct.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

using prim::Window;

/// Padding is multiplied like any pixel, so an image that is mostly padding is better left to the
/// window kernel, which skips it.
constexpr int64_t kMostPadding = 4;
/// With a longer K, a feeder's time is all in its sums, which wider panels do better.
constexpr int64_t kMostFeederK = 256;
/// Storing and reloading an output vector takes as long as this many steps along K. Fusing saves
/// that, and computes the rows that two strips share twice.
constexpr int64_t kStoreCostInK = 24;

/// Copying an input into a channel block pays only if it is then read this often.
constexpr int64_t kLeastReuse = 4;

/// The length of each of a convolution's sums.
int64_t k_of(const Graph& graph, NodeId convolution) {
  const SmallDims weight = fixed_shape(graph[graph[convolution].operands[1]].type.shape);
  return product(weight) / weight[0];
}

/// How a filter's image is cut into strips and channel blocks.
class DepthwiseBlocking {
 public:
  DepthwiseBlocking(const Graph& graph, const Machine& machine, NodeId filter)
      : input_(fixed_shape(graph[graph[filter].operands[0]].type.shape)),
        output_(fixed_shape(graph[filter].type.shape)),
        down_(graph[filter].op.as<prim::Convolution>()->windows[0]),
        across_(graph[filter].op.as<prim::Convolution>()->windows[1]),
        pixel_floats_(machine.simd.block_vectors * machine.simd.lanes) {
    // The buffer may take half the cache. The strip's inputs and outputs only stream through it.
    const int64_t room = machine.cache_floats / 2 / row_floats();
    const int64_t rows = std::max<int64_t>(((room - down_.span()) / down_.stride) + 1, 1);
    strips_ = ceil_div(output_[2], rows);
    // Few channel blocks must divide evenly among the threads.
    const int64_t blocks = output_[0] * ceil_div(output_[1], pixel_floats_);
    while (strips_ < output_[2] && blocks * strips_ % machine.threads != 0 &&
           blocks * strips_ < 2 * kTasksPerThread * machine.threads)
      ++strips_;
  }

  const SmallDims& input() const { return input_; }
  const Window& down() const { return down_; }
  const Window& across() const { return across_; }
  int64_t strips() const { return strips_; }
  int64_t pixel_floats() const { return pixel_floats_; }
  int64_t row_floats() const { return read_by(across_, output_[3]) * pixel_floats_; }
  int64_t floats() const { return read_by(down_, ceil_div(output_[2], strips_)) * row_floats(); }

  Interval outputs(int64_t strip) const { return even_share(output_[2], strips_, strip); }
  /// The rows of the image that a strip's buffer stands for. Some may lie in the padding.
  Interval rows(int64_t strip) const {
    const int64_t first = down_.source(outputs(strip).begin, 0);
    return {first, first + read_by(down_, outputs(strip).size())};
  }
  /// Those of them that do not.
  Interval real_rows(int64_t strip) const {
    return {std::clamp<int64_t>(rows(strip).begin, 0, input_[2]),
            std::clamp<int64_t>(rows(strip).end, 0, input_[2])};
  }
  /// Of the image. A stride may leave its last ones unread.
  int64_t real_columns() const {
    return std::min(input_[3], read_by(across_, output_[3]) - across_.pad_before);
  }

  /// Whether every strip has pixels of the image, and not too much else.
  bool is_dense() const {
    return real_columns() > 0 && down_.pad_before < down_.span() &&
           down_.pad_after < down_.span() &&
           read_by(down_, output_[2]) * read_by(across_, output_[3]) <=
               kMostPadding * input_[2] * input_[3];
  }
  int64_t shared_rows() const {
    return (strips_ - 1) * std::max<int64_t>(down_.span() - down_.stride, 0);
  }

 private:
  static int64_t read_by(const Window& window, int64_t outputs) {
    return ((outputs - 1) * window.stride) + window.span();
  }

  SmallDims input_;
  SmallDims output_;
  Window down_;
  Window across_;
  int64_t pixel_floats_;
  int64_t strips_;
};

SimdFacts with_block_width(SimdFacts simd) {
  simd.panel_vectors = simd.block_vectors;
  return simd;
}

/// In the order that `ChannelBlockFilter` describes.
PackedMatrices pack_filters(Planner& planner, NodeId id) {
  const SmallDims shape = planner.shape(id);
  const int64_t group = shape[1];
  const int64_t taps = shape[2] * shape[3];
  const Panels panels(group * taps, shape[0], with_block_width(planner.machine().simd));
  const auto pack = [&](float* packed) {
    const Tensor dense = contiguous(evaluate_constant(planner.graph(), id));
    const auto* from = static_cast<const float*>(dense.data());
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const Interval inputs = panels.columns(panel);
      for (int64_t input = inputs.begin; input < inputs.end; ++input) {
        float* to = packed + panels.offset(panel) + (input - inputs.begin);
        for (int64_t pass = 0; pass < group; ++pass) {
          const int64_t output = (input / group * group) + ((input + pass + 1) % group);
          const float* filter = from + (((output * group) + (input % group)) * taps);
          for (int64_t tap = 0; tap < taps; ++tap, to += panels.width(panel)) *to = filter[tap];
        }
      }
    }
  };
  const float* packed = planner.packed_floats(id, {"channel blocks"}, panels.floats(), pack);
  return {panels, {packed}};
}

/// The convolution that fills the channel blocks.
struct Feeder {
  PackedMatrices weights;
  Address bias;
  Epilogue clamp;
  std::optional<prim::Unary::Kind> activation;
  std::vector<const Tiling*> strips;
};

struct DepthwiseStep {
  DepthwiseBlocking blocking;
  Place input;  ///< The feeder's, if there is one.
  std::optional<Feeder> feeder;
  PackedMatrices filters;
  int64_t group_channels;
  std::vector<int32_t> taps;
  Destination to;
  ThreadScratch scratch;

  void operator()(const Frame& frame) const {
    const int64_t blocks = filters.panels.count();
    const int64_t count = input.shape()[0] * blocking.strips() * blocks;
    // Feeding an element and filtering it is several times the work of an elementwise operation.
    frame.for_each_range(count, 8 * blocking.floats(), [&](Interval range, int thread) {
      float* buffer = frame.floats(scratch, thread);
      for (int64_t k = range.begin; k < range.end; ++k) {
        const int64_t image = k / blocks / blocking.strips();
        const int64_t strip = k / blocks % blocking.strips();
        if (k == range.begin || k % blocks == 0) clear_padding(strip, buffer);
        fill(frame, image, strip, k % blocks, buffer + first_real(strip));
        filter(frame, image, strip, k % blocks, buffer);
      }
    });
  }

  /// Where the first pixel of the image lies in a strip's buffer.
  int64_t first_real(int64_t strip) const {
    return ((blocking.real_rows(strip).begin - blocking.rows(strip).begin) *
            blocking.row_floats()) +
           (blocking.across().pad_before * blocking.pixel_floats());
  }

  StridedRows real_rows(int64_t strip, float* first) const {
    return {first, blocking.real_rows(strip).size(),
            blocking.real_columns() * blocking.pixel_floats(), blocking.row_floats()};
  }

  void clear_padding(int64_t strip, float* buffer) const {
    const StridedRows real = real_rows(strip, buffer + first_real(strip));
    float* gap = buffer;
    for (int64_t row = 0; row < real.count; ++row) {
      std::fill(gap, real.first + (row * real.stride), 0.0F);
      gap = real.first + (row * real.stride) + real.length;
    }
    std::fill(gap, buffer + (blocking.rows(strip).size() * real.stride), 0.0F);
  }

  void fill(const Frame& frame, int64_t image, int64_t strip, int64_t block, float* first) const {
    const Interval channels = filters.panels.columns(block);
    const StridedRows real = real_rows(strip, first);
    const SmallDims& strides = input.strides();
    const float* from = frame.floats(input) + (image * strides[0]);
    if (!feeder) {
      from += (blocking.real_rows(strip).begin * strides[2]) + channels.begin;
      for (int64_t row = 0; row < real.count; ++row) {
        copy_to_channel_block(from + (row * strides[2]), strides[3], channels.size(),
                              blocking.real_columns(), first + (row * real.stride));
      }
      return;
    }
    const PackedMatrices& weights = feeder->weights;
    const std::byte* packed = frame.bytes(weights.address);
    weights.kernel->multiply(
        {.tiles = feeder->strips[strip]->tiles,
         .runs = feeder->strips[strip]->runs.data(),
         .k_range = {0, weights.panels.k()},
         .input = from,
         .weights = {weights.format, packed + weights.panel_offset(block), channels.size()},
         .to = {first, frame.floats(feeder->bias) + channels.begin, &feeder->clamp},
         .upcoming = packed + weights.panel_offset((block + 1) % weights.panels.count())});
    if (feeder->activation)
      activate_channel_block(*feeder->activation, to.epilogue.is_approximate, real);
  }

  void filter(const Frame& frame, int64_t image, int64_t strip, int64_t block,
              const float* buffer) const {
    const Interval channels = filters.panels.columns(block);
    const Interval rows = blocking.outputs(strip);
    const SmallDims& strides = to.output.strides();
    const int64_t at = (image * strides[0]) + (rows.begin * strides[2]) + channels.begin;
    filter_channel_block({.input = buffer,
                          .row_step = blocking.down().stride * blocking.row_floats(),
                          .column_step = blocking.across().stride,
                          .taps = taps,
                          .group_channels = group_channels,
                          .weights = frame.floats(filters.address) + filters.panels.offset(block),
                          .bias = to.bias_at(frame, channels.begin),
                          .channels = channels.size(),
                          .rows = rows.size(),
                          .columns = to.output.shape()[3],
                          .output = frame.floats(to.output) + at,
                          .pixel_stride = strides[3],
                          .epilogue = &to.epilogue,
                          .residual = to.residual_at(frame, at)});
  }
};

/// Replaces the input's image by the one that the feeder's microkernel reads.
Feeder plan_feeder(Planner& planner, const Group& group, DirectInput& input,
                   const DepthwiseBlocking& blocking) {
  const Node& node = planner.graph()[group.head()];
  const WeightOrder order{1, input.order};
  const SimdFacts simd = with_block_width(planner.machine().simd);
  const std::optional<PackedMatrices> rounded = pack_rounded(
      planner, node.operands[1], order, simd, product(blocking.input()) / blocking.input()[1]);
  Feeder feeder{rounded ? *rounded : pack_matrices(planner, node.operands[1], order, simd),
                planner.contiguous_address(node.operands[2]),
                {group.epilogue.low, group.epilogue.high},
                group.epilogue.activation,
                {}};
  input.image = prepared_image(planner, input.image, feeder.weights, 1);
  for (int64_t strip = 0; strip < blocking.strips(); ++strip) {
    const Interval rows = blocking.real_rows(strip);
    const std::vector<Window>& whole = node.op.as<prim::Convolution>()->windows;
    std::array windows = {whole[0], whole[1]};
    windows[0].pad_before -= rows.begin * windows[0].stride;
    const Layout buffer{{1, blocking.input()[1], rows.size(), blocking.real_columns()},
                        {0, 1, blocking.row_floats(), blocking.pixel_floats()}};
    feeder.strips.push_back(&planner.tilings().of_windows(
        windows, input.image.layout.slice(0, 0, 1), buffer, input.order));
  }
  return feeder;
}

bool has_form_for_channel_blocks(const Graph& graph, NodeId convolution) {
  const Node& node = graph[convolution];
  const auto* op = node.op.as<prim::Convolution>();
  return op != nullptr && op->groups > 1 && op->windows.size() == 2 &&
         op->windows[1].stride <= kLongestBlockStride && graph[node.operands[1]].is_constant &&
         !computes_in_int8(graph, convolution);
}

bool fits_channel_blocks(const Graph& graph, const Machine& machine, NodeId convolution) {
  const Node& node = graph[convolution];
  if (!has_form_for_channel_blocks(graph, convolution) || element_count(node.type.shape) == 0)
    return false;
  const SmallDims weight = fixed_shape(graph[node.operands[1]].type.shape);
  if (weight[0] != node.op.as<prim::Convolution>()->groups * weight[1] ||
      weight[1] > machine.simd.lanes || !std::has_single_bit(static_cast<uint64_t>(weight[1])))
    return false;
  const DepthwiseBlocking blocking(graph, machine, convolution);
  return blocking.is_dense() && blocking.floats() <= machine.cache_floats;
}

}  // namespace

bool runs_in_channel_blocks(const Graph& graph, const Machine& machine, const Group& group) {
  if (group.feeder) return true;
  if (!fits_channel_blocks(graph, machine, group.head())) return false;
  const std::vector<Window>& windows = graph[group.head()].op.as<prim::Convolution>()->windows;
  return k_of(graph, group.head()) >= kLeastReuse * windows[0].stride * windows[1].stride;
}

bool can_feed(const Graph& graph, const Group& feeder, const Group& filter) {
  const Node& node = graph[feeder.head()];
  const auto* op = node.op.as<prim::Convolution>();
  return has_form_for_channel_blocks(graph, filter.head()) && op != nullptr && op->groups == 1 &&
         !feeder.residual && graph[node.operands[1]].is_constant && !feeder.is_int8 &&
         k_of(graph, feeder.head()) <= kMostFeederK;
}

bool should_feed(const Graph& graph, const Machine& machine, const Group& fused) {
  if (!fits_channel_blocks(graph, machine, fused.head())) return false;
  const NodeId feeder = fused.feeder->head();
  const DepthwiseBlocking blocking(graph, machine, fused.head());
  // Each channel block reads the strip's inputs again, so most of them should still be in the
  // cache.
  const int64_t inputs = element_count(graph[graph[feeder].operands[0]].type.shape).value() /
                         (blocking.input()[0] * blocking.strips());
  return inputs <= 2 * machine.cache_floats &&
         blocking.shared_rows() * k_of(graph, feeder) <= kStoreCostInK * blocking.input()[2];
}

[[gnu::cold]] void plan_channel_blocks(Planner& planner, const std::string& name,
                                       const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const DepthwiseBlocking blocking(planner.graph(), planner.machine(), group.head());
  Place input;
  std::optional<Feeder> feeder;
  if (group.feeder) {
    DirectInput source = direct_input(planner, group.feeder->head());
    feeder = plan_feeder(planner, *group.feeder, source, blocking);
    input = source.image;
  } else {
    input = with_channels_last(planner, operands[0]);
  }
  std::vector<int32_t> taps;
  taps.reserve(blocking.down().size * blocking.across().size);
  for (int64_t y = 0; y < blocking.down().span(); y += blocking.down().dilation) {
    for (int64_t x = 0; x < blocking.across().span(); x += blocking.across().dilation)
      taps.push_back(
          static_cast<int32_t>((y * blocking.row_floats()) + (x * blocking.pixel_floats())));
  }
  planner.add_step(
      name, DepthwiseStep{blocking, input, std::move(feeder), pack_filters(planner, operands[1]),
                          planner.shape(operands[1])[1], std::move(taps),
                          Destination(planner, group, operands[2], channels_last_order(4)),
                          planner.thread_scratch(blocking.floats())});
}

}  // namespace taper::cpu
