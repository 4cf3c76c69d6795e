// Resizing, as a weighted sum of rows along each spatial axis in turn.
#include "base/memory_limit.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/kernels/sampling.h"
#include "engines/cpu/steps/source.h"
#include "engines/cpu/steps/steps.h"
#include "graph/resampling.h"

namespace taper::cpu {
namespace {

/// The taps along one axis. Their positions and weights are known now, or else are operands.
struct AxisFilter {
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> positions = {};
  std::vector<float> weights = {};
  std::optional<std::pair<Address, Address>> operands = {};

  int64_t outputs() const { return std::ssize(starts) - 1; }

  Taps taps(const Frame& frame, Interval range) const {
    if (!operands) return {&starts[range.begin], range.size(), positions.data(), weights.data()};
    return {&starts[range.begin], range.size(),
            reinterpret_cast<const int32_t*>(frame.bytes(operands->first)),
            frame.bytes(operands->second)};
  }
};

/// How many planes to transpose at a time, so that vectors run across them. It is 0 if the rows of
/// the planes can fill vectors themselves.
int64_t planes_at_once(const Planner& planner, const Extents& image, int64_t outputs, DType dtype) {
  constexpr int64_t kLargestPlane = 1 << 16;
  const int64_t lanes = planner.machine().simd.lanes;
  if (image.inner >= lanes || image.outer < 2 * image.inner ||
      std::max(image.length, outputs) * image.inner > kLargestPlane)
    return 0;
  return std::min(image.outer, dtype == DType::UInt8 ? 4 * lanes
                               : image.inner == 1    ? 2 * lanes
                                                     : lanes);
}

/// From [outer, length, inner] to [outer, outputs, inner].
struct ResizeStep : Extents {
  Source source;
  AxisFilter filter;
  DType dtype;
  Address output;
  int64_t at_once;
  Place scratch;

  void sum(const TapSums& sums) const {
    dtype == DType::UInt8 ? sum_byte_taps(sums) : sum_float_taps(sums);
  }

  void filter_rows(const Frame& frame, Interval rows, int thread) const {
    Source::Reader reader(source, frame, thread);
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t plane = row / filter.outputs();
      const int64_t first = row % filter.outputs();
      const int64_t count = std::min(rows.end - row, filter.outputs() - first);
      sum({filter.taps(frame, {first, first + count}),
           reader.read({plane * length * inner, (plane + 1) * length * inner}), inner,
           frame.bytes(output) + (row * inner * element_size(dtype))});
      row += count;
    }
  }

  void filter_transposed(const Frame& frame, Interval blocks, int thread) const {
    Source::Reader reader(source, frame, thread);
    const int64_t size = element_size(dtype);
    const int64_t before = length * inner;
    const int64_t after = filter.outputs() * inner;
    std::byte* const pixels = frame.bytes(scratch) + (thread * scratch.strides()[0] * size);
    std::byte* const sums = pixels + (before * at_once * size);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const int64_t first = block * at_once;
      const int64_t count = std::min(at_once, outer - first);
      copy_block_simd({pixels,
                       {count, 1},
                       reader.read({first * before, (first + count) * before}),
                       {1, before},
                       {before, count},
                       size});
      sum({filter.taps(frame, {0, filter.outputs()}), pixels, inner * count, sums});
      copy_block_simd({frame.bytes(output) + (first * after * size),
                       {after, 1},
                       sums,
                       {1, count},
                       {count, after},
                       size});
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t taps = filter.starts.back();
    if (at_once == 0) {
      return frame.for_each_range(
          outer * filter.outputs(), std::max<int64_t>(inner, 8) * taps / filter.outputs(),
          [&](Interval rows, int thread) { filter_rows(frame, rows, thread); });
    }
    frame.for_each_range(
        ceil_div(outer, at_once), at_once * inner * (length + taps),
        [&](Interval blocks, int thread) { filter_transposed(frame, blocks, thread); });
  }
};

/// Filters one axis of `image`, or if that is null, of the group's first operand.
[[gnu::cold]] Place add_filter(Planner& planner, const Group& group, const Place* image,
                               const SmallDims& order, int64_t axis, AxisFilter filter) {
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const DType dtype = planner.graph()[operand].type.dtype;
  const SmallDims shape = image != nullptr ? image->shape() : planner.shape(operand);
  const Extents extents = Extents::along(shape, order, axis);
  const int64_t at_once = planes_at_once(planner, extents, filter.outputs(), dtype);
  Source source = image != nullptr ? Source(*image)
                  : at_once == 0   ? Source(Source::store(planner, group, order))
                                   : Source(planner, group, dtype, order,
                                            at_once * extents.length * extents.inner);
  SmallDims resized = shape;
  resized[axis] = filter.outputs();
  const Place output = planner.allocate(dtype, resized, order);
  const Place scratch = planner.allocate(
      dtype,
      {planner.machine().threads, at_once * (extents.length + filter.outputs()) * extents.inner},
      {0, 1});
  const std::string name = planner.label("{}resize {} to {}", source.name(), shape, resized);
  planner.add_step(name, ResizeStep{extents, std::move(source), std::move(filter), dtype,
                                    Address::of(output), at_once, scratch});
  return output;
}

}  // namespace

[[gnu::cold]] void plan(Planner& planner, const prim::Resize& op, const Group& group) {
  const SmallDims from = planner.shape(planner.graph()[group.head()].operands[0]);
  const SmallDims to = planner.shape(group.head());
  const int64_t rank = std::ssize(to);
  // For a result that leaves the graph, reordering the small image beats reordering the large one.
  const bool channels_last = Source::best_order(planner, group).back() == 1 &&
                             !(planner.is_output(group.result()) && product(to) >= product(from));
  const SmallDims order = channels_last ? channels_last_order(rank) : row_major_order(rank);

  // The innermost axis has the shortest rows, so it goes while the image is smallest. It goes first
  // if that saves storing what the feeder computes.
  SmallDims axes;
  for (int64_t axis = rank - 1; axis >= 2; --axis) {
    const bool is_kept =
        from[axis] == to[axis] && (op.factors[axis - 2] == 0 || op.factors[axis - 2] == 1);
    if (is_kept && (axis > 2 || !axes.empty())) continue;
    axes.insert(to[axis] < from[axis] && !group.feeder ? axes.begin() : axes.end(), axis);
  }
  std::optional<Place> image;
  for (const int64_t axis : axes) {
    AxisFilter filter;
    for (const std::vector<Tap>& taps : resize_taps(op, axis - 2, from[axis])) {
      for (const Tap& tap : taps) {
        filter.positions.push_back(static_cast<int32_t>(tap.source));
        filter.weights.push_back(static_cast<float>(tap.weight));
      }
      filter.starts.push_back(static_cast<int32_t>(filter.positions.size()));
    }
    image = add_filter(planner, group, image ? &*image : nullptr, order, axis, std::move(filter));
  }
  planner.define(group.result(), image.value());
}

void plan(Planner& planner, const prim::Resample& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims table = planner.shape(operands[1]);
  require_memory(static_cast<double>(table[0]), sizeof(int32_t));
  const IndexedRows rows(planner, group.head(), op.axis, {&operands[1], 1}, false);
  AxisFilter filter{
      .operands = {{Address::of(rows.buffer), planner.contiguous_address(operands[2])}}};
  for (int64_t output = 1; output <= table[0]; ++output)
    filter.starts.push_back(static_cast<int32_t>(output * table[1]));
  planner.define(group.result(),
                 add_filter(planner, group, nullptr, Source::best_order(planner, group), op.axis,
                            std::move(filter)));
}

}  // namespace taper::cpu
