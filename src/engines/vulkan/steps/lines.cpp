// The kernels that work along an axis, as shaders/lanes.glsl describes.
#include <fmt/core.h>

#include "base/elements.h"
#include "base/integers.h"
#include "engines/vulkan/steps/steps.h"

namespace taper::vulkan {
namespace {

/// A compute unit is busy with about this many threads.
constexpr int64_t kBusyThreads = 1024;
/// Threads should read at least 32 neighboring bytes together.
constexpr int64_t kFewestNeighbors = 8;
/// A lane that would take more elements than this is slower than a second dispatch is.
constexpr int64_t kLongSegment = 64;
/// Longer sums would gather rounding error.
constexpr int64_t kLongestSegment = 1024;

Place along(const Place& place, int64_t axis) {
  Dims order = identity_order(place.layout.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return place.with(place.layout.permute(order));
}

/// Gives each line as many lanes as have work, but no more than fill the device. Both places end in
/// the axis of the lines. Returns the number of lanes.
int64_t share_out_lines(Launch& launch, const Traits& traits) {
  const Layout& input = launch.inputs[0].layout;
  const int64_t length = input.shape.back();
  launch.outer_rank = input.rank() - 1;
  const int64_t lines = launch.count();
  bool across = false;
  for (int64_t axis = 0; axis < launch.outer_rank; ++axis)
    across = across || (input.strides[axis] == 1 && input.shape[axis] >= kFewestNeighbors);

  const int64_t most = across ? kThreads / kFewestNeighbors : kThreads;
  const auto helps = [&](int64_t lanes) {
    const bool is_busy = lines * lanes >= kBusyThreads * traits.compute_units &&
                         (across || lanes >= kFewestNeighbors);
    return lanes < most && 4 * lanes < length && !is_busy;
  };
  int64_t lanes = 1;
  while (helps(lanes) || (lanes < kThreads && length > lanes * kLongestLoop)) lanes *= 2;

  launch.kernel.choices.insert_or_assign("kLanes", lanes);
  launch.kernel.choices.insert_or_assign("kAcrossLines", across ? 1 : 0);
  launch.parameters.groups = static_cast<int>(ceil_div(lines * lanes, kThreads));
  launch.parameters.k_size = launch.parameters.chunk = static_cast<int>(length);
  return lanes;
}

/// For a kernel whose result has its operand's shape, and takes its order too.
Launch along_axis(Planner& planner, NodeId id, int64_t axis, std::string_view name, Kernel kernel) {
  const Place source = planner.place(planner.graph()[id].operands[0]);
  const Place result = planner.result(
      id, planner.is_output(id) ? row_major_order(source.layout.rank()) : source.layout.order());
  Launch launch{fmt::format("{} {}", name, to_string(source.shape())),
                std::move(kernel),
                0,
                along(result, axis),
                {along(source, axis)}};
  launch.use(source.dtype);
  share_out_lines(launch, planner.traits());
  return launch;
}

Launch reducing(std::string name, int64_t kind, const Place& lines, const Place& result) {
  Launch launch{std::move(name),
                {"reduce",
                 {{"kKind", kind},
                  {"kType", static_cast<int>(lines.dtype)},
                  {"kResultType", static_cast<int>(result.dtype)}}},
                0,
                result,
                {lines}};
  launch.use(lines.dtype);
  launch.use(result.dtype);
  return launch;
}

/// Few long lines are cut into chunks, whose results are then reduced in turn.
void add_reduction(Planner& planner, const std::string& name, prim::Reduce::Kind kind,
                   const Place& lines, const Place& result, int64_t divisor) {
  const Traits& traits = planner.traits();
  Launch whole = reducing(name, kind, lines, result);
  const int64_t lanes = share_out_lines(whole, traits);
  const int64_t length = lines.shape().back();
  const int64_t segment = std::clamp(whole.count() * length / (kBusyThreads * traits.compute_units),
                                     kLongSegment / 4, kLongestSegment);
  if (length <= lanes * std::max(segment, kLongSegment)) {
    whole.parameters.scale = static_cast<float>(divisor);
    return planner.add(std::move(whole));
  }

  const int64_t chunk = lanes * segment;
  Dims shape = result.shape();
  shape.back() = ceil_div(length, chunk);
  Dims order = result.layout.order();
  std::erase(order, whole.outer_rank);
  order.insert(order.begin(), whole.outer_rank);
  const Place partial =
      planner.allocate(is_float(lines.dtype) ? DType::Float32 : lines.dtype, shape, order);

  Layout chunks = lines.layout;
  chunks.shape = shape;
  chunks.shape.push_back(chunk);
  chunks.strides.insert(chunks.strides.end() - 1, chunk * lines.strides().back());
  Launch first = reducing("part of " + name, kind == prim::Reduce::Mean ? prim::Reduce::Sum : kind,
                          lines.with(chunks), partial);
  share_out_lines(first, traits);
  first.parameters.k_size = static_cast<int>(length);
  first.counters = {{{shape, Dims(shape.size())}}};
  first.counters[0].layout.strides.back() = chunk;
  planner.add(std::move(first));
  add_reduction(planner, name, kind, partial, result, divisor);
}

}  // namespace

void plan(Planner& planner, const prim::Reduce& op, const Group& group) {
  const NodeId id = group.result();
  const NodeId operand = planner.graph()[id].operands[0];
  Place source = planner.place(operand);
  const Place result = planner.result(id, source.layout.order());

  // The axes that stay, and then as one axis those that go.
  Dims order = source.layout.order();
  std::ranges::stable_partition(
      order, [&](int64_t axis) { return !std::ranges::binary_search(op.axes, axis); });
  Dims shape = permuted(result.shape(), order);
  shape.resize(shape.size() - op.axes.size());
  shape.push_back(1);
  const Place totals = result.with(*result.layout.permute(order).reshape(shape));
  shape.back() = source.layout.element_count() / result.layout.element_count();
  if (!source.layout.permute(order).reshape(shape)) source = planner.dense(operand, order);
  add_reduction(planner, fmt::format("{} {}", to_string(op.kind), to_string(source.shape())),
                op.kind, source.with(*source.layout.permute(order).reshape(shape)), totals,
                shape.back());
}

void plan(Planner& planner, const prim::ArgReduce& op, const Group& group) {
  const Place source = planner.place(planner.graph()[group.result()].operands[0]);
  const Place result = planner.result(group.result(), source.layout.order());
  Launch launch =
      reducing(fmt::format("arg{} {}", op.largest ? "max" : "min", to_string(source.shape())),
               op.largest ? prim::Reduce::Max : prim::Reduce::Min, along(source, op.axis),
               along(result, op.axis));
  launch.kernel.choices["kGivesPosition"] = 1;
  share_out_lines(launch, planner.traits());
  planner.add(std::move(launch));
}

void plan(Planner& planner, const prim::CumSum& op, const Group& group) {
  const auto dtype = static_cast<int>(planner.graph()[group.result()].type.dtype);
  planner.add(
      along_axis(planner, group.result(), op.axis, "cumsum", {"cumsum", {{"kType", dtype}}}));
}

void plan(Planner& planner, const prim::Softmax& op, const Group& group) {
  planner.add(
      along_axis(planner, group.result(), op.axis, "softmax", {"normalize", {{"kKind", op.kind}}}));
}

void plan(Planner& planner, const prim::Norm& op, const Group& group) {
  const Node& node = planner.graph()[group.result()];
  const int64_t axis = node.type.rank() - 1;
  Launch launch = along_axis(planner, group.result(), axis, op.centered ? "layer norm" : "rms norm",
                             {"normalize", {{"kKind", op.centered ? kLayerNorm : kRmsNorm}}});
  launch.parameters.scale = static_cast<float>(op.epsilon);
  for (const NodeId id : std::span(node.operands).subspan(1)) {
    const Place vector = planner.place(id);
    launch.inputs.push_back(vector.with(with_unit_axes(vector.layout, 0, axis)));
  }
  planner.add(std::move(launch));
}

}  // namespace taper::vulkan
