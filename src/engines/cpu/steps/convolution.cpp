// Convolutions and pools, on channels-last images.
#include <fmt/format.h>

#include "engines/cpu/steps/depthwise.h"
#include "engines/cpu/steps/direct.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/requantizer.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/winograd.h"

namespace taper::cpu {
namespace {

std::string describe(std::string_view algorithm, const std::vector<prim::Window>& windows,
                     const Dims& input, const Dims& output) {
  Dims sizes;
  for (const prim::Window& window : windows) sizes.push_back(window.size);
  return fmt::format("{} {} {} to {}", algorithm, fmt::join(sizes, "x"), to_string(input),
                     to_string(output));
}

std::vector<Interval> split_windows(const Planner& planner, const Tiling& tiling,
                                    const Destination& to) {
  const int64_t work = to.output.layout.element_count() * (tiling.runs.size() > 1 ? 4 : 1);
  const int64_t threads = planner.machine().threads;
  const int64_t tasks = std::min(work / kSmallestTask / threads, kTasksPerThread) * threads;
  return tiling.split(std::max<int64_t>(tasks, 1));
}

void add_windows(Planner& planner, const std::string& name, WindowOp::Kind kind, Tiling tiling,
                 const Place& input, const std::optional<Place>& weights, const Destination& to) {
  const int64_t channels = input.shape()[1];
  std::vector<Interval> parts = split_windows(planner, tiling, to);
  planner.add_step(name,
                   [=, tiling = std::move(tiling), parts = std::move(parts)](const Frame& frame) {
                     frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
                       run_windows({kind, tiling.range(parts[part]), tiling.runs.data(), channels,
                                    frame.floats(input), frame.floats(to.output),
                                    weights ? frame.floats(*weights) : nullptr, to.bias_at(frame),
                                    &to.epilogue, to.residual_at(frame)});
                     });
                   });
}

/// `sweep` takes each part of the image's bytes.
void add_int8_windows(Planner& planner, const std::string& name, Tiling tiling, const Place& input,
                      const Destination& to, auto sweep) {
  std::vector<Interval> parts = split_windows(planner, tiling, to);
  planner.add_step("int8 " + name, [=, tiling = std::move(tiling), parts = std::move(parts),
                                    sweep = std::move(sweep)](const Frame& frame) {
    frame.pool.for_each(std::ssize(parts), [&](int64_t part, int /*thread*/) {
      sweep(frame, {tiling.range(parts[part]), tiling.runs.data(), input.shape()[1],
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
  Tiling tiling = tile_windows(windows, input.layout, to.output.layout, KOrder::Taps);
  const std::optional<QuantizedWeight> weight = quantized_weight(graph, group.head());
  if (!weight) {
    return add_int8_windows(
        planner, name, std::move(tiling), input, to,
        [to, range = group.rounding.value().range()](const Frame& frame, const Int8Windows& part) {
          pool_largest_bytes(part, range, frame.integers(to.output));
        });
  }
  QuantizedFilters filters = pack_depthwise(planner, *weight, tiling);
  auto convolve = [to, weights = filters.weights, taps = weight->terms(),
                   requantizer =
                       Requantizer(graph, group, filters.channels, std::move(filters.sums))](
                      const Frame& frame, const Int8Windows& part) {
    convolve_depthwise(part, weights, taps, requantizer.at(frame, to, 0, 0));
  };
  add_int8_windows(planner, name, std::move(tiling), input, to, std::move(convolve));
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
  add_windows(planner, name, WindowOp::Depthwise,
              tile_windows(op.windows, input.layout, to.output.layout, KOrder::Taps), input,
              weights, to);
}

}  // namespace

void plan(Planner& planner, const prim::Convolution& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Dims input = planner.shape(operands[0]);
  const Dims output = planner.shape(group.head());
  const auto name = [&](std::string_view algorithm) {
    return describe(algorithm, op.windows, input, output);
  };
  if (runs_in_slices(planner.graph(), planner.machine(), group)) {
    const std::string fed = group.feeder ? "fed " : "";
    plan_slices(planner, name(fed + (op.groups == input[1] ? "depthwise" : "grouped")), group);
  } else if (is_depthwise(planner.graph(), group.head())) {
    group.is_int8 ? plan_int8_windows(planner, name("depthwise"), op.windows, group)
                  : plan_depthwise(planner, name("depthwise"), op, group);
  } else if (const auto filter = quantized_weight(planner.graph(), group.head())
                                     ? std::nullopt
                                     : winograd_filter(planner, group.head())) {
    plan_winograd(planner, name("winograd"), group, *filter);
  } else {
    plan_direct(planner, name("convolution"), group);
  }
}

void plan(Planner& planner, const prim::Pool& op, const Group& group) {
  const NodeId image = planner.graph()[group.head()].operands[0];
  const bool is_max = op.kind == prim::Pool::Max;
  const std::string name = describe(is_max ? "max pool" : "average pool", op.windows,
                                    planner.shape(image), planner.shape(group.head()));
  if (group.is_int8) return plan_int8_windows(planner, name, op.windows, group);
  const Place input = with_channels_last(planner, image);
  const Destination to(planner, group, std::nullopt, channels_last_order(input.layout.rank()));
  add_windows(planner, name, is_max ? WindowOp::Max : WindowOp::Mean,
              tile_windows(op.windows, input.layout, to.output.layout, KOrder::Taps,
                           op.kind == prim::Pool::PaddedMean),
              input, std::nullopt, to);
}

}  // namespace taper::cpu
