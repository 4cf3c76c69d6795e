#include "engines/cpu/steps/depthwise.h"

#include <bit>

#include "engines/cpu/kernels/depthwise.h"
#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/direct.h"

namespace taper::cpu {
namespace {

using prim::Window;

/// Padding is multiplied like any pixel, so an image that is mostly padding is better swept.
constexpr int64_t kMostPadding = 4;
/// With more terms than this, a feeder's time is all in its sums, which wider panels do better.
constexpr int64_t kMostFeederTerms = 256;
/// Rows that two strips share are fed twice. A vector's trip through memory takes as long as this
/// many of its terms, so that is the most that it may be worth.
constexpr int64_t kSavedTerms = 24;

/// Copying an input into a slice pays only if it is then read this often.
constexpr int64_t kLeastReuse = 4;

/// Of each of a convolution's sums.
int64_t terms_of(const Graph& graph, NodeId convolution) {
  const Dims weight = fixed_dims(graph[graph[convolution].operands[1]].type.shape);
  return product(weight) / weight[0];
}

/// How a filter's image is cut into strips and slices.
class Slicing {
 public:
  Slicing(const Graph& graph, const Machine& machine, NodeId filter)
      : input_(fixed_dims(graph[graph[filter].operands[0]].type.shape)),
        output_(fixed_dims(graph[filter].type.shape)),
        down_(graph[filter].op.as<prim::Convolution>()->windows[0]),
        across_(graph[filter].op.as<prim::Convolution>()->windows[1]),
        pixel_floats_(machine.simd.slice_vectors * machine.simd.lanes) {
    // The buffer may take half the cache. The strip's inputs and outputs only stream through it.
    const int64_t room = machine.cache_floats / 2 / row_floats();
    const int64_t rows = std::max<int64_t>(((room - down_.span()) / down_.stride) + 1, 1);
    strips_ = ceil_div(output_[2], rows);
    // Few slices must divide evenly among the threads.
    const int64_t slices = output_[0] * ceil_div(output_[1], pixel_floats_);
    while (strips_ < output_[2] && slices * strips_ % machine.threads != 0 &&
           slices * strips_ < 2 * kTasksPerThread * machine.threads)
      ++strips_;
  }

  const Dims& input() const { return input_; }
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

  Dims input_;
  Dims output_;
  Window down_;
  Window across_;
  int64_t pixel_floats_;
  int64_t strips_;
};

SimdFacts in_slices(SimdFacts simd) {
  simd.panel_vectors = simd.slice_vectors;
  return simd;
}

/// In the order that `SliceFilter` describes.
PackedMatrices pack_filters(Planner& planner, NodeId id) {
  const Dims shape = planner.shape(id);
  const int64_t group = shape[1];
  const int64_t taps = shape[2] * shape[3];
  const Panels panels(group * taps, shape[0], in_slices(planner.machine().simd));
  const auto pack = [&](const Tensor& weight, float* packed) {
    const Tensor dense = contiguous(weight);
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
  return {panels, planner.packed(id, "slices", panels.floats(), pack)};
}

/// The convolution that fills the slices.
struct Feeder {
  PackedMatrices weights;
  Place bias;
  Epilogue clamp;
  std::optional<prim::Unary::Kind> activation;
  std::vector<Tiling> strips;
};

struct SliceStep {
  Slicing slicing;
  Place input;  ///< The feeder's, if there is one.
  std::optional<Feeder> feeder;
  PackedMatrices filters;
  int64_t group_channels;
  std::vector<int32_t> taps;
  Destination to;
  Place buffers;

  void operator()(const Frame& frame) const {
    const int64_t slices = filters.panels.count();
    const int64_t count = input.shape()[0] * slicing.strips() * slices;
    // Feeding an element and filtering it is several times the work of an elementwise operation.
    frame.for_each_range(count, 8 * slicing.floats(), [&](Interval range, int thread) {
      float* buffer = frame.floats(buffers) + (thread * buffers.strides()[0]);
      for (int64_t k = range.begin; k < range.end; ++k) {
        const int64_t image = k / slices / slicing.strips();
        const int64_t strip = k / slices % slicing.strips();
        if (k == range.begin || k % slices == 0) clear_padding(strip, buffer);
        fill(frame, image, strip, k % slices, buffer + first_real(strip));
        filter(frame, image, strip, k % slices, buffer);
      }
    });
  }

  /// Where the first pixel of the image lies in a strip's buffer.
  int64_t first_real(int64_t strip) const {
    return ((slicing.real_rows(strip).begin - slicing.rows(strip).begin) * slicing.row_floats()) +
           (slicing.across().pad_before * slicing.pixel_floats());
  }

  SliceRows real_rows(int64_t strip, float* first) const {
    return {first, slicing.real_rows(strip).size(), slicing.real_columns() * slicing.pixel_floats(),
            slicing.row_floats()};
  }

  void clear_padding(int64_t strip, float* buffer) const {
    const SliceRows real = real_rows(strip, buffer + first_real(strip));
    float* gap = buffer;
    for (int64_t row = 0; row < real.count; ++row) {
      std::fill(gap, real.first + (row * real.stride), 0.0F);
      gap = real.first + (row * real.stride) + real.length;
    }
    std::fill(gap, buffer + (slicing.rows(strip).size() * real.stride), 0.0F);
  }

  void fill(const Frame& frame, int64_t image, int64_t strip, int64_t slice, float* first) const {
    const Interval channels = filters.panels.columns(slice);
    const SliceRows real = real_rows(strip, first);
    const Dims& strides = input.strides();
    const float* from = frame.floats(input) + (image * strides[0]);
    if (!feeder) {
      from += (slicing.real_rows(strip).begin * strides[2]) + channels.begin;
      for (int64_t row = 0; row < real.count; ++row) {
        copy_to_slice(from + (row * strides[2]), strides[3], channels.size(),
                      slicing.real_columns(), first + (row * real.stride));
      }
      return;
    }
    const Panels& panels = feeder->weights.panels;
    const float* weights = frame.floats(feeder->weights.place);
    gemm_microkernel({.tiles = feeder->strips[strip].tiles,
                      .runs = feeder->strips[strip].runs.data(),
                      .depth = {0, panels.depth()},
                      .columns = channels.size(),
                      .input = from,
                      .panel = weights + panels.offset(slice),
                      .output = first,
                      .bias = frame.floats(feeder->bias) + channels.begin,
                      .epilogue = &feeder->clamp,
                      .upcoming = weights + panels.offset((slice + 1) % panels.count())});
    if (feeder->activation) activate_slice(*feeder->activation, real);
  }

  void filter(const Frame& frame, int64_t image, int64_t strip, int64_t slice,
              const float* buffer) const {
    const Interval channels = filters.panels.columns(slice);
    const Interval rows = slicing.outputs(strip);
    const Dims& strides = to.output.strides();
    const int64_t at = (image * strides[0]) + (rows.begin * strides[2]) + channels.begin;
    filter_slice({.input = buffer,
                  .row_step = slicing.down().stride * slicing.row_floats(),
                  .column_step = slicing.across().stride,
                  .taps = taps,
                  .group_channels = group_channels,
                  .weights = frame.floats(filters.place) + filters.panels.offset(slice),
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

Feeder plan_feeder(Planner& planner, const Group& group, const DirectInput& input,
                   const Slicing& slicing) {
  const Node& node = planner.graph()[group.head()];
  Feeder feeder{pack_matrices(planner, node.operands[1], 1, input.arrangement(1),
                              in_slices(planner.machine().simd)),
                planner.contiguous(node.operands[2]),
                {group.epilogue.low, group.epilogue.high},
                group.epilogue.activation,
                {}};
  for (int64_t strip = 0; strip < slicing.strips(); ++strip) {
    const Interval rows = slicing.real_rows(strip);
    std::vector<Window> windows = node.op.as<prim::Convolution>()->windows;
    windows[0].pad_before -= rows.begin * windows[0].stride;
    const Layout buffer{{1, slicing.input()[1], rows.size(), slicing.real_columns()},
                        {0, 1, slicing.row_floats(), slicing.pixel_floats()}};
    feeder.strips.push_back(
        tile_windows(windows, input.image.layout.slice(0, 0, 1), buffer, input.order));
  }
  return feeder;
}

bool fits_slices(const Graph& graph, const Machine& machine, NodeId convolution) {
  const Node& node = graph[convolution];
  const auto* op = node.op.as<prim::Convolution>();
  if (op == nullptr || element_count(node.type.shape) == 0 || op->groups == 1 ||
      op->windows.size() != 2 || op->windows[1].stride > kLongestSliceStride ||
      !graph[node.operands[1]].is_constant || quantized_weight(graph, convolution))
    return false;
  const Dims weight = fixed_dims(graph[node.operands[1]].type.shape);
  if (weight[0] != op->groups * weight[1] || weight[1] > machine.simd.lanes ||
      !std::has_single_bit(static_cast<uint64_t>(weight[1])))
    return false;
  const Slicing slicing(graph, machine, convolution);
  return slicing.is_dense() && slicing.floats() <= machine.cache_floats;
}

bool should_feed(const Graph& graph, const Machine& machine, const Group& feeder, NodeId filter) {
  const Node& node = graph[feeder.head()];
  const auto* op = node.op.as<prim::Convolution>();
  if (op == nullptr || op->groups > 1 || feeder.residual ||
      quantized_weight(graph, feeder.head()) || !graph[node.operands[1]].is_constant)
    return false;
  const Slicing slicing(graph, machine, filter);
  const int64_t terms = terms_of(graph, feeder.head());
  // Each slice reads the strip's inputs again, so most of them should still be in the cache.
  const int64_t inputs = element_count(graph[node.operands[0]].type.shape).value() /
                         (slicing.input()[0] * slicing.strips());
  return terms <= kMostFeederTerms && inputs <= 2 * machine.cache_floats &&
         slicing.shared_rows() * terms <= kSavedTerms * slicing.input()[2];
}

}  // namespace

bool runs_in_slices(const Graph& graph, const Machine& machine, const Group& group) {
  if (group.feeder) return true;
  if (!fits_slices(graph, machine, group.head())) return false;
  const std::vector<Window>& windows = graph[group.head()].op.as<prim::Convolution>()->windows;
  return terms_of(graph, group.head()) >= kLeastReuse * windows[0].stride * windows[1].stride;
}

void join_feeders(const Graph& graph, const Machine& machine, std::vector<Group>& groups) {
  const std::vector<int64_t> uses = count_uses(graph);
  for (Group& group : groups) {
    if (!fits_slices(graph, machine, group.head())) continue;
    const NodeId image = graph[group.head()].operands[0];
    const auto feeder = std::ranges::lower_bound(groups, image, {}, &Group::result);
    if (uses[image] == 1 && feeder->result() == image &&
        should_feed(graph, machine, *feeder, group.head()))
      group.feeder = std::make_shared<Group>(*feeder);
  }
  std::vector<bool> is_fed(graph.size());
  for (const Group& group : groups) {
    if (group.feeder) is_fed[group.feeder->result()] = true;
  }
  std::erase_if(groups, [&](const Group& group) { return is_fed[group.result()]; });
}

void plan_slices(Planner& planner, const std::string& name, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Slicing slicing(planner.graph(), planner.machine(), group.head());
  Place input;
  std::optional<Feeder> feeder;
  if (group.feeder) {
    const DirectInput source = direct_input(planner, group.feeder->head());
    input = source.image;
    feeder = plan_feeder(planner, *group.feeder, source, slicing);
  } else {
    input = with_channels_last(planner, operands[0]);
  }
  std::vector<int32_t> taps;
  for (int64_t y = 0; y < slicing.down().span(); y += slicing.down().dilation) {
    for (int64_t x = 0; x < slicing.across().span(); x += slicing.across().dilation)
      taps.push_back(
          static_cast<int32_t>((y * slicing.row_floats()) + (x * slicing.pixel_floats())));
  }
  planner.add_step(
      name, SliceStep{slicing, input, std::move(feeder), pack_filters(planner, operands[1]),
                      planner.shape(operands[1])[1], std::move(taps),
                      Destination(planner, group, operands[2], channels_last_order(4)),
                      planner.allocate(DType::Float32,
                                       {planner.machine().threads, slicing.floats()}, {0, 1})});
}

}  // namespace taper::cpu
