// Convolutions and pools, on channels-last images.
#include <fmt/format.h>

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

void add_sweep(Planner& planner, const std::string& name, WindowSweep::Kind kind, Tiling tiling,
               const Place& input, const std::optional<Place>& weights, const Destination& to) {
  const int64_t channels = input.shape()[1];
  const int64_t work = to.output.layout.element_count() * (tiling.runs.size() > 1 ? 4 : 1);
  const int64_t threads = planner.machine().threads;
  const int64_t tasks = std::min(work / kSmallestTask / threads, kTasksPerThread) * threads;
  std::vector<Interval> parts = tiling.split(std::max<int64_t>(tasks, 1));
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

/// A matrix product whose rows are read straight from the image, one for each group.
void plan_direct(Planner& planner, const std::string& name, const prim::Convolution& op,
                 const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  Place input = planner.place(operands[0]);
  const int64_t rank = input.layout.rank();
  const bool planar =
      input.shape()[1] <= kFewChannels && input.strides().back() == 1 && op.windows.back().size > 1;
  if (!planar) input = with_channels_last(planner, operands[0]);

  // From [groups * outputs, inputs, taps...] to [groups, terms..., outputs].
  const int64_t inputs = input.shape()[1] / op.groups;
  const int64_t outputs = planner.shape(operands[1])[0] / op.groups;
  PackedMatrices weights = pack_matrices(planner, operands[1], 1, [&](Layout weight) {
    weight.shape[0] = outputs;
    weight.shape.insert(weight.shape.begin(), op.groups);
    weight.strides.insert(weight.strides.begin(), outputs * weight.strides[0]);
    Dims order = identity_order(rank + 1);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (!planar) std::rotate(order.begin() + 1, order.begin() + 2, order.end() - 1);
    return weight.permute(order);
  });

  Destination to(planner, group, operands[2], channels_last_order(rank));
  std::vector<BatchItem> batch;
  batch.reserve(op.groups);
  for (int64_t k = 0; k < op.groups; ++k)
    batch.push_back({k * inputs * input.strides()[1], k, k * outputs, k * outputs});
  Tiling tiling = tile_windows(op.windows, input.layout.slice(1, 0, inputs), to.output.layout,
                               planar ? TermOrder::ChannelsThenTaps : TermOrder::TapsThenChannels);
  add_product(planner, name, std::move(tiling), input, std::move(weights), std::move(batch),
              std::move(to));
}

}  // namespace

void plan(Planner& planner, const prim::Convolution& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Dims input = planner.shape(operands[0]);
  const Dims output = planner.shape(group.head());
  const auto name = [&](std::string_view algorithm) {
    return describe(algorithm, op.windows, input, output);
  };
  if (op.groups > 1 && op.groups == input[1] && op.groups == output[1] &&
      planner.graph()[operands[1]].is_constant) {
    plan_depthwise(planner, name("depthwise"), op, group);
  } else if (winograd_pays(planner, group.head())) {
    plan_winograd(planner, name("winograd"), group);
  } else {
    plan_direct(planner, name("convolution"), op, group);
  }
}

void plan(Planner& planner, const prim::Pool& op, const Group& group) {
  const Place input = with_channels_last(planner, planner.graph()[group.head()].operands[0]);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  const bool is_max = op.kind == prim::Pool::Max;
  add_sweep(
      planner,
      describe(is_max ? "max pool" : "average pool", op.windows, input.shape(), to.output.shape()),
      is_max ? WindowSweep::Max : WindowSweep::Mean,
      tile_windows(op.windows, input.layout, to.output.layout, TermOrder::Taps,
                   op.kind == prim::Pool::PaddedMean),
      input, std::nullopt, to);
}

}  // namespace taper::cpu
