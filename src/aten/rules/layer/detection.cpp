// torchvision's operators on boxes. A box is (x1, y1, x2, y2).
#include <array>
#include <cmath>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/interpolation.h"
#include "aten/rules/layer/regions.h"
#include "graph/composite.h"
#include "graph/control.h"

namespace taper::aten::layer {
namespace {

using prim::Reduce;

/// The largest float32 that is not above x, which compares with other floats as x does.
double round_down_to_float(double x) {
  const auto nearest = static_cast<float>(x);
  return nearest > x ? std::nextafter(nearest, -std::numeric_limits<float>::infinity()) : nearest;
}

/// A limit on positions that a loop carries as float32, which engines select fastest.
Value as_float_limit(Builder& builder, const Size& count, const std::string& things) {
  check(integer(builder, min(count, 1 << 24)) < 1 << 24, "there are 2^24 or more " + things);
  return cast(integer(builder, count), DType::Float32);
}

/// Intersection over union, for boxes [4, ...] that broadcast.
Value overlap(Value a, Value b) {
  const auto area = [](Value box) {
    return (pick(box, 0, 2) - pick(box, 0, 0)) * (pick(box, 0, 3) - pick(box, 0, 1));
  };
  const auto shared = [&](int axis) {
    return relu(minimum(pick(a, 0, axis + 2), pick(b, 0, axis + 2)) -
                maximum(pick(a, 0, axis), pick(b, 0, axis)));
  };
  const Value both = shared(0) * shared(1);
  return both / (area(a) + area(b) - both);
}

/// Each pass keeps the best box that is left, and drops those that overlap it. So the work is the
/// number of boxes times the number kept, and no matrix of all pairs is stored.
Value suppress_non_maxima(Value boxes, Value scores, double threshold) {
  if (boxes.dtype() != DType::Float64) {
    boxes = cast(boxes, DType::Float32);
    threshold = round_down_to_float(threshold);
  }
  Builder& builder = boxes.builder();
  const Size count = boxes.size(0);
  const Value order = argsort(scores, 0, true);
  // Boxes go by their rank. One more, `none`, stands for those that are out, and ends the loop.
  const Value sorted = pad(transpose(gather(boxes, 0, {order}), 0, 1), 1, 0, 1);
  const Value none = as_float_limit(builder, count, "boxes");
  const Value ranks = iota_like(none, count + 1);
  const Value zero = full(none, {1}, 0);

  const Values start = {ranks, zero, cast(ranks, DType::Int64), cast(zero, DType::Int64)};
  const Values last = loop({zero < none, start}, [&](const Values& now) {
    const auto [waiting, best, kept, length] = std::array{now[0], now[1], now[2], now[3]};
    const Value index = cast(best, DType::Int64);
    const Value is_out = overlap(gather(sorted, 1, {index}), sorted) > threshold;
    const Value left = select(is_out | equal(waiting, best), none, waiting);
    const Value next = reduce(Reduce::Min, left, {0});
    return Iteration{next < none, {left, next, put(kept, 0, {length}, index), length + 1}};
  });
  const Size length = to_size(last[3], {0, count.bounds().max}, "kept");
  return gather(order, 0, {slice(last[2], 0, 0, length)});
}

Value roi_align(Value x, Value regions, double scale, const Size& rows, const Size& columns,
                int64_t sampling_ratio, bool aligned) {
  struct Axis {
    Value starts;  ///< Of each bin.
    Value width;
    Value samples;
    Value size;

    Neighbors neighbors(Value sample) const {
      const Value position = starts + ((sample + 0.5) * width / samples);
      // Up to a pixel outside, the edge repeats. Position -2 has only zeros for neighbors.
      const Value counts = (sample < samples) & (scalar(size, -1) <= position) & (position <= size);
      return linear_neighbors(select(counts, minimum(relu(position), size - 1), scalar(size, -2)));
    }
  };
  const auto make_axis = [&](int axis, const Size& bins) {
    const auto edge = [&](int k) {
      return (region_column(regions, k) * scale) - (aligned ? 0.5 : 0);
    };
    const Value start = edge(2 - axis);
    const Value length = edge(4 - axis) - start;
    const Value width = (aligned ? length : clamp(length, 1, kInfinity)) / size_like(x, bins);
    return Axis{start + (along_axis(iota_like(x, bins), axis + 1, 3) * width), width,
                sampling_ratio > 0 ? size_like(x, sampling_ratio) : ceil(width),
                size_like(x, x.size(axis + 2))};
  };
  const Axis down = make_axis(0, rows);
  const Axis across = make_axis(1, columns);
  const Value image = cast(region_column(regions, 0), DType::Int64);
  const Sampler sampler(x);

  const Value zeros = full(x, {regions.size(0), rows, columns, x.size(1)}, 0);
  const Value total = for_each_place(
      {down.samples, across.samples}, {zeros}, [&](const Place& at, const Values& so_far) {
        return Values{so_far[0] +
                      sampler.read(image, {down.neighbors(at[0]), across.neighbors(at[1])})};
      })[0];
  const Value count = unsqueeze(clamp(down.samples * across.samples, 1, kInfinity), -1);
  const Value means = move_axis(total / count, -1, 1);
  if (x.dtype() != DType::Float32 || !is_fixed({rows, columns}) ||
      sampling_ratio > prim::RoiAlign::kMostSamples)
    return means;
  const prim::RoiAlign op{scale, rows.value(), columns.value(),
                          std::max<int64_t>(sampling_ratio, 0), aligned};
  return composite(means, op, {x, regions});
}

/// The maximum of each bin and its flat position, or 0 and -1 if the bin is empty.
Values roi_pool(Value x, Value regions, double scale, const Size& rows, const Size& columns) {
  struct Axis {
    Value starts;
    Value lengths;
  };
  const auto make_axis = [&](int axis, const Size& bins) {
    const auto edge = [&](int k) { return rounded_edge(regions, k, scale); };
    const Value start = edge(2 - axis);
    const Value width = clamp(edge(4 - axis) - start + 1, 1, kInfinity) / size_like(x, bins);
    const Value bin = along_axis(iota_like(x, bins), axis + 1, 3);
    const auto inside = [&](Value offset) {
      return minimum(relu(start + offset), size_like(x, x.size(axis + 2)));
    };
    const Value first = inside(floor(bin * width));
    return Axis{first, inside(ceil((bin + 1) * width)) - first};
  };
  const Axis down = make_axis(0, rows);
  const Axis across = make_axis(1, columns);
  const Value image = cast(region_column(regions, 0), DType::Int64);
  const Value pixels = flatten(move_axis(x, 1, -1), 1, 2);

  const Shape shape = {regions.size(0), rows, columns, x.size(1)};
  const Value area = as_float_limit(x.builder(), pixels.size(1), "pixels in an image");
  const Value lowest = scalar(x, std::numeric_limits<float>::lowest());
  const Values found = for_each_place(
      {down.lengths, across.lengths}, {expand(lowest, shape), full(area, shape, -1)},
      [&](const Place& at, const Values& best) {
        const Value counts = (at[0] < down.lengths) & (at[1] < across.lengths);
        const Value row = cast(down.starts + at[0], DType::Int64);
        const Value column = cast(across.starts + at[1], DType::Int64);
        const Value flat = only_where(counts, (row * size_like(row, x.size(3))) + column);
        const Value pixel = gather(pixels, 0, broadcast({image, flat}));
        const Value wins = unsqueeze(counts, -1) & (best[0] < pixel);
        return Values{select(wins, pixel, best[0]),
                      select(wins, cast(unsqueeze(flat, -1), area.dtype()), best[1])};
      });
  const Value has_pixels = unsqueeze((down.lengths > 0) & (across.lengths > 0), -1);
  return {move_axis(only_where(has_pixels, found[0]), -1, 1),
          move_axis(cast(found[1], DType::Int32), -1, 1)};
}

}  // namespace

void add_detection_rules(Rules& rules) {
  rules.add("torchvision::nms", suppress_non_maxima);
  rules.add("torchvision::roi_align", roi_align);
  rules.add("torchvision::roi_pool", roi_pool);
}

}  // namespace taper::aten::layer
