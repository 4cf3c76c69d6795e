// Convolutions and pools, on channels-last images.
#include <fmt/format.h>

#include "engines/cpu/steps/quantised_products.h"
#include "engines/cpu/steps/requantiser.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/winograd.h"

namespace taper::cpu {
namespace {

/// An image with this few channels, such as a model's input, is read where it lies, plane by plane.
constexpr int64_t kFewChannels = 4;

std::string describe(std::string_view algorithm, const std::vector<prim::Window>& windows,
                     const Dims& input, const Dims& output) {
  Dims sizes;
  for (const prim::Window& window : windows) sizes.push_back(window.size);
  return fmt::format("{} {} {} to {}", algorithm, fmt::join(sizes, "x"), to_string(input),
                     to_string(output));
}

/// The image with adjacent channels. Its pixels may have gaps between them.
Place with_channels_last(Planner& planner, NodeId id) {
  const Place image = planner.place(id);
  return image.strides()[1] == 1 && image.shape()[1] > 1
             ? image
             : planner.dense(id, channels_last_order(image.layout.rank()));
}

std::vector<Interval> split_sweep(const Planner& planner, const Tiling& tiling,
                                  const Destination& to) {
  const int64_t work = to.output.layout.element_count() * (tiling.runs.size() > 1 ? 4 : 1);
  const int64_t threads = planner.machine().threads;
  const int64_t tasks = std::min(work / kSmallestTask / threads, kTasksPerThread) * threads;
  return tiling.split(std::max<int64_t>(tasks, 1));
}

void add_sweep(Planner& planner, const std::string& name, WindowSweep::Kind kind, Tiling tiling,
               const Place& input, const std::optional<Place>& weights, const Destination& to) {
  const int64_t channels = input.shape()[1];
  std::vector<Interval> parts = split_sweep(planner, tiling, to);
  planner.add_step(name,
                   [=, tiling = std::move(tiling), parts = std::move(parts)](const Frame& frame) {
                     frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
                       std::optional<FlushSubnormals> flush;
                       if (weights) flush.emplace();
                       sweep_windows({kind, tiling.range(parts[part]), tiling.runs.data(), channels,
                                      frame.floats(input), frame.floats(to.output),
                                      weights ? frame.floats(*weights) : nullptr, to.bias_at(frame),
                                      &to.epilogue, to.residual_at(frame)});
                     });
                   });
}

/// `sweep` takes each part of the image's bytes.
void add_byte_sweep(Planner& planner, const std::string& name, Tiling tiling, const Place& input,
                    const Destination& to, auto sweep) {
  std::vector<Interval> parts = split_sweep(planner, tiling, to);
  planner.add_step("int8 " + name, [=, tiling = std::move(tiling), parts = std::move(parts),
                                    sweep = std::move(sweep)](const Frame& frame) {
    frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
      sweep(frame, {tiling.range(parts[part]), tiling.runs.data(), input.shape()[1],
                    frame.integers(input)});
    });
  });
}

/// A depthwise convolution or a max pool.
void plan_byte_sweep(Planner& planner, const std::string& name,
                     const std::vector<prim::Window>& windows, const Group& group) {
  const Graph& graph = planner.graph();
  const Place input =
      with_channels_last(planner, graph[graph[group.head()].operands[0]].operands[0]);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  Tiling tiling = tile_windows(windows, input.layout, to.output.layout, TermOrder::Taps);
  const std::optional<QuantisedWeight> weight = narrow_weight(graph, group.head());
  if (!weight) {
    return add_byte_sweep(
        planner, name, std::move(tiling), input, to,
        [to, range = group.rounding.value().range()](const Frame& frame, const ByteSweep& part) {
          pool_largest_bytes(part, range, frame.integers(to.output));
        });
  }
  NarrowFilters filters = pack_depthwise(planner, *weight, tiling);
  auto convolve = [to, weights = filters.weights, taps = weight->terms(),
                   requantiser =
                       Requantiser(graph, group, filters.channels, std::move(filters.sums))](
                      const Frame& frame, const ByteSweep& part) {
    convolve_depthwise(part, weights, taps, requantiser.at(frame, to, 0, 0));
  };
  add_byte_sweep(planner, name, std::move(tiling), input, to, std::move(convolve));
}

void plan_depthwise(Planner& planner, const std::string& name, const prim::Convolution& op,
                    const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place input = with_channels_last(planner, operands[0]);
  const Destination to(planner, group, operands[2], channels_last_order(input.layout.rank()));

  Dims padded = planner.shape(operands[1]);
  padded[0] = round_up(op.groups, planner.machine().simd.lanes);
  Dims taps_first = identity_order(std::ssize(padded));
  std::ranges::rotate(taps_first, taps_first.begin() + 1);
  const Place weights = planner.packed(
      operands[1], "depthwise", product(padded), [&](const Tensor& weight, float* packed) {
        std::fill_n(packed, product(padded), 0.0F);
        StridedCopy(Layout::dense(padded, taps_first).slice(0, 0, op.groups), Layout::of(weight),
                    sizeof(float))
            .run(packed, weight.data());
      });
  add_sweep(planner, name, WindowSweep::Depthwise,
            tile_windows(op.windows, input.layout, to.output.layout, TermOrder::Taps), input,
            weights, to);
}

/// From [groups * outputs, inputs, taps...] to [groups, terms..., outputs].
Layout as_matrices(Layout weight, int64_t groups, bool planar) {
  weight.shape[0] /= groups;
  weight.strides.insert(weight.strides.begin(), weight.shape[0] * weight.strides[0]);
  weight.shape.insert(weight.shape.begin(), groups);
  Dims order = identity_order(weight.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (!planar) std::rotate(order.begin() + 1, order.begin() + 2, order.end() - 1);
  return weight.permute(order);
}

/// The bytes of an image with channels last, and each group's padded to whole words. What lies in
/// that padding is multiplied by zero.
Place in_whole_words(Planner& planner, NodeId id, int64_t groups) {
  Dims shape = planner.shape(id);
  const int64_t channels = shape[1] / groups;
  if (channels % 4 == 0) return with_channels_last(planner, id);
  const auto by_group = [&](const Place& image) {
    Dims split = image.shape();
    split[1] /= groups;
    split.insert(split.begin() + 1, groups);
    return image.with(image.layout.reshape(split).value().slice(2, 0, channels));
  };
  shape[1] = groups * round_up(channels, 4);
  const Place padded =
      planner.allocate(DType::UInt8, shape, channels_last_order(std::ssize(shape)));
  planner.copy(by_group(padded), by_group(planner.place(id)));
  return padded;
}

/// A matrix product whose rows are read straight from the image, one for each group.
void plan_direct(Planner& planner, const std::string& name, const prim::Convolution& op,
                 const Group& group) {
  const Graph& graph = planner.graph();
  const std::vector<NodeId>& operands = graph[group.head()].operands;
  Place input = group.is_on_bytes
                    ? in_whole_words(planner, graph[operands[0]].operands[0], op.groups)
                    : planner.place(operands[0]);
  const bool planar = !group.is_on_bytes && input.shape()[1] <= kFewChannels &&
                      input.strides().back() == 1 && op.windows.back().size > 1;
  if (!planar && !group.is_on_bytes) input = with_channels_last(planner, operands[0]);
  const Arrange arrange = [&](const Layout& weight) {
    return as_matrices(weight, op.groups, planar);
  };

  const int64_t inputs = input.shape()[1] / op.groups;
  const int64_t outputs = planner.shape(operands[1])[0] / op.groups;
  Destination to(planner, group, operands[2], channels_last_order(input.layout.rank()));
  std::vector<BatchItem> batch;
  batch.reserve(op.groups);
  for (int64_t k = 0; k < op.groups; ++k)
    batch.push_back({k * inputs * input.strides()[1], k, k * outputs, k * outputs});
  Tiling tiling = tile_windows(op.windows, input.layout.slice(1, 0, inputs), to.output.layout,
                               planar ? TermOrder::ChannelsThenTaps : TermOrder::TapsThenChannels);

  const std::optional<QuantisedWeight> narrow = narrow_weight(graph, group.head());
  if (!narrow) {
    return add_product(planner, name, std::move(tiling), input,
                       pack_matrices(planner, operands[1], 1, arrange), std::move(batch),
                       std::move(to));
  }
  NarrowProduct product{std::move(tiling), input,
                        pack_narrow(planner, *narrow, 1, arrange, group.is_on_bytes),
                        std::move(batch), std::move(to)};
  if (!group.is_on_bytes)
    return add_widening_product(planner, "float x int8 " + name, std::move(product));
  add_byte_product(planner, "int8 " + name, std::move(product), group, inputs);
}

}  // namespace

void plan(Planner& planner, const prim::Convolution& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Dims input = planner.shape(operands[0]);
  const Dims output = planner.shape(group.head());
  const auto name = [&](std::string_view algorithm) {
    return describe(algorithm, op.windows, input, output);
  };
  if (is_depthwise(planner.graph(), group.head())) {
    group.is_on_bytes ? plan_byte_sweep(planner, name("depthwise"), op.windows, group)
                      : plan_depthwise(planner, name("depthwise"), op, group);
  } else if (!narrow_weight(planner.graph(), group.head()) &&
             winograd_pays(planner, group.head())) {
    plan_winograd(planner, name("winograd"), group);
  } else {
    plan_direct(planner, name("convolution"), op, group);
  }
}

void plan(Planner& planner, const prim::Pool& op, const Group& group) {
  const NodeId image = planner.graph()[group.head()].operands[0];
  const bool is_max = op.kind == prim::Pool::Max;
  const std::string name = describe(is_max ? "max pool" : "average pool", op.windows,
                                    planner.shape(image), planner.shape(group.head()));
  if (group.is_on_bytes) return plan_byte_sweep(planner, name, op.windows, group);
  const Place input = with_channels_last(planner, image);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  add_sweep(planner, name, is_max ? WindowSweep::Max : WindowSweep::Mean,
            tile_windows(op.windows, input.layout, to.output.layout, TermOrder::Taps,
                         op.kind == prim::Pool::PaddedMean),
            input, std::nullopt, to);
}

}  // namespace taper::cpu
