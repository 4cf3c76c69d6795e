// Convolutions and pools, on NHWC images.
#include <fmt/format.h>

#include "engines/cpu/steps/depthwise.h"
#include "engines/cpu/steps/direct.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/requantizer.h"
#include "engines/cpu/steps/stencil.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/winograd.h"
#include "graph/evaluate.h"

namespace taper::cpu {
namespace {

std::string describe(const Planner& planner, std::string_view algorithm,
                     const std::vector<prim::Window>& windows, const Group& group) {
  if (!planner.is_profiled()) return {};
  SmallDims sizes;
  for (const prim::Window& window : windows) sizes.push_back(window.size);
  return planner.label("{} {} {} to {}", algorithm, fmt::join(sizes, "x"),
                       planner.shape(planner.graph()[group.head()].operands[0]),
                       planner.shape(group.head()));
}

std::vector<Interval> split_windows(const Planner& planner, const Tiling& tiling,
                                    const Destination& to) {
  const int64_t work = to.output.layout.element_count() * (tiling.runs.size() > 1 ? 4 : 1);
  const int64_t threads = planner.machine().threads;
  const int64_t tasks = std::min(work / kSmallestTask / threads, kTasksPerThread) * threads;
  return tiling.split(std::max<int64_t>(tasks, 1));
}

void add_windows(Planner& planner, const std::string& name, WindowOp::Kind kind,
                 const Tiling& tiling, const Place& input, const float* weights,
                 const Destination& to) {
  const int64_t channels = input.shape()[1];
  std::vector<Interval> parts = split_windows(planner, tiling, to);
  planner.add_step(name, [=, &tiling, parts = std::move(parts)](const Frame& frame) {
    frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
      run_windows({kind, tiling.range(parts[part]), tiling.runs.data(), channels,
                   frame.floats(input), frame.floats(to.output), weights, to.bias_at(frame),
                   &to.epilogue, to.residual_at(frame)});
    });
  });
}

/// `kernel` takes each task's part of a uint8 image.
void add_int8_windows(Planner& planner, const std::string& name, const Tiling& tiling,
                      const Place& input, const Destination& to, auto kernel) {
  std::vector<Interval> parts = split_windows(planner, tiling, to);
  planner.add_step(
      planner.label("int8 {}", name),
      [=, &tiling, parts = std::move(parts), kernel = std::move(kernel)](const Frame& frame) {
        frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
          kernel(frame, {tiling.range(parts[part]), tiling.runs.data(), input.shape()[1],
                         frame.integers(input)});
        });
      });
}

/// A depthwise convolution or a max pool.
void plan_int8_windows(Planner& planner, const std::string& name,
                       const std::vector<prim::Window>& windows, const Group& group) {
  const Graph& graph = planner.graph();
  const Place input =
      with_channels_last(planner, graph[graph[group.head()].operands[0]].operands[0]);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  const Tiling& tiling =
      planner.tilings().of_windows(windows, input.layout, to.output.layout, KOrder::Taps);
  const std::optional<QuantizedWeight> weight = QuantizedWeight::of_layer(graph, group.head());
  if (!weight) {
    return add_int8_windows(
        planner, name, tiling, input, to,
        [to, range = group.quantizer.value().range()](const Frame& frame, const Int8Windows& part) {
          max_pool_uint8(part, range, frame.integers(to.output));
        });
  }
  const int8_t* weights = pack_depthwise(planner, *weight);
  const Requantizer& requantizer = planner.cached(group.head(), {"requantizer", tiling.taps}, [&] {
    return depthwise_requantizer(planner, *weight, group, tiling);
  });
  auto convolve = [to, weights, taps = weight->k_size(), &requantizer](const Frame& frame,
                                                                       const Int8Windows& part) {
    convolve_depthwise(part, weights, taps, requantizer.at(frame, to, 0, 0));
  };
  add_int8_windows(planner, name, tiling, input, to, std::move(convolve));
}

void plan_depthwise(Planner& planner, const std::string& name, const prim::Convolution& op,
                    const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place input = with_channels_last(planner, operands[0]);
  const Destination to(planner, group, operands[2], channels_last_order(input.layout.rank()));

  SmallDims padded = planner.shape(operands[1]);
  padded[0] = round_up(op.groups, planner.machine().simd.lanes);
  SmallDims taps_first = row_major_order(std::ssize(padded));
  std::ranges::rotate(taps_first, taps_first.begin() + 1);
  const float* weights =
      planner.packed_floats(operands[1], {"depthwise"}, product(padded), [&](float* memory) {
        const Tensor weight = evaluate_constant(planner.graph(), operands[1]);
        StridedCopy(Layout::dense(padded, taps_first).slice(0, 0, op.groups), Layout::of(weight),
                    sizeof(float))
            .run(memory, weight.data());
      });
  add_windows(
      planner, name, WindowOp::Depthwise,
      planner.tilings().of_windows(op.windows, input.layout, to.output.layout, KOrder::Taps), input,
      weights, to);
}

}  // namespace

void plan(Planner& planner, const prim::Convolution& op, const Group& group) {
  const auto name = [&](std::string_view algorithm) {
    return describe(planner, algorithm, op.windows, group);
  };
  if (!group.slopes && runs_as_stencil(planner, group)) {
    plan_stencil(planner, name("stencil"), group);
  } else if (runs_in_channel_blocks(planner.graph(), planner.machine(), group)) {
    const bool is_grouped = !is_depthwise(planner.graph(), group.head());
    plan_channel_blocks(planner,
                        name(planner.label("{}{}", group.feeder ? "fused " : "",
                                           is_grouped ? "grouped" : "depthwise")),
                        group);
  } else if (is_depthwise(planner.graph(), group.head())) {
    group.is_int8 ? plan_int8_windows(planner, name("depthwise"), op.windows, group)
                  : plan_depthwise(planner, name("depthwise"), op, group);
  } else if (const auto filter = winograd_filter(planner, group.head())) {
    plan_winograd(planner, name("winograd"), group, *filter);
  } else {
    plan_direct(planner, name("convolution"), group);
  }
}

void plan(Planner& planner, const prim::Pool& op, const Group& group) {
  const NodeId image = planner.graph()[group.head()].operands[0];
  const bool is_max = op.kind == prim::Pool::Max;
  const std::string name = describe(
      planner, op.kind <= prim::Pool::ArgMax ? "max pool" : "average pool", op.windows, group);
  if (runs_as_stencil(planner, group))
    return plan_stencil(planner, planner.label("planar {}", name), group);
  if (group.is_int8) return plan_int8_windows(planner, name, op.windows, group);
  const Place input = with_channels_last(planner, image);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  add_windows(planner, name, is_max ? WindowOp::Max : WindowOp::Mean,
              planner.tilings().of_windows(op.windows, input.layout, to.output.layout, KOrder::Taps,
                                           op.kind == prim::Pool::PaddedMean),
              input, nullptr, to);
}

}  // namespace taper::cpu
