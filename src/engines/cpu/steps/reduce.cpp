// Reductions over any axes, and the positions of extremes.
#include "engines/cpu/steps/rows.h"
#include "engines/cpu/steps/source.h"
#include "engines/cpu/steps/steps.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

using prim::Reduce;

/// Running results that fit in the first-level cache.
constexpr int64_t kStripColumns = 1024;
/// Kernels write whole vectors.
constexpr int64_t kStripRoom = kStripColumns + 16;
/// The elements of a computed source that are in the cache at a time.
constexpr int64_t kLongestRead = 4096;

/// Some rows of the operand, whose results start at `slot`.
template <typename T>
struct RowsToReduce {
  const T* x;
  Interval rows;
  int64_t stride;
  int64_t columns;
  int64_t slot;
  bool accumulates;
};

/// The running results of a `Reduce` whose operand is read as `T`.
template <typename T>
struct Totals {
  using Element = T;
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  std::array<Total, kStripRoom> values;

  void add(Reduce::Kind kind, const RowsToReduce<T>& part) {
    Total* results = &values[part.slot];
    if constexpr (!std::is_same_v<T, float>) {
      reduce_wide_rows(kind, part.x, part.rows.size(), part.stride, part.columns, results,
                       part.accumulates);
    } else if (part.stride > 1) {
      reduce_rows(kind, part.x, part.rows.size(), part.stride, part.columns, results,
                  part.accumulates);
    } else {
      const double total = reduce_floats(kind, std::span(part.x, part.rows.size()));
      reduce_wide_rows(kind, &total, 1, 1, 1, results, part.accumulates);
    }
  }

  void merge(Reduce::Kind kind, const Totals& later, int64_t count) {
    reduce_wide_rows(kind, later.values.data(), 1, count, count, values.data(), true);
  }

  void finish(Reduce::Kind kind, int64_t length, DType dtype, void* to, size_t count) {
    const auto terms = static_cast<Total>(kind == Reduce::Mean ? length : 1);
    if constexpr (std::is_floating_point_v<T>) {
      if (dtype == DType::Float32)
        return scale_to_floats(values.data(), 1 / terms, {static_cast<float*>(to), count});
    }
    for (Total& total : std::span(values).first(terms == 1 ? 0 : count)) total /= terms;
    narrow_run(std::span<const Total>(values.data(), count), dtype, to);
  }
};

/// The same for an `ArgReduce`, whose kind is `Min` or `Max`.
struct Extremes {
  using Element = float;
  std::array<float, kStripRoom> best;
  std::array<int32_t, kStripRoom> positions;

  void add(Reduce::Kind kind, const RowsToReduce<float>& part) {
    find_extremes({kind == Reduce::Max, part.x, part.rows, part.stride, part.columns,
                   &best[part.slot], &positions[part.slot], part.accumulates});
  }

  void merge(Reduce::Kind kind, const Extremes& later, int64_t count) {
    for (int64_t k = 0; k < count; ++k) {
      if (beats(later.best[k], best[k], kind == Reduce::Max))
        best[k] = later.best[k], positions[k] = later.positions[k];
    }
  }

  void finish(Reduce::Kind /*kind*/, int64_t /*length*/, DType /*dtype*/, void* to, size_t count) {
    std::copy_n(positions.begin(), count, static_cast<int64_t*>(to));
  }
};

/// From [outer, length, inner] to [outer, inner].
template <typename Results>
struct Reduction : Extents {
  using T = Results::Element;

  Reduce::Kind kind;
  Source source;
  Address output;
  DType dtype;
  /// With fewer strips than threads, each strip's rows are shared out in this many parts.
  int64_t parts = 1;
  Address partial = {};  ///< The `Results` of each.

  bool has_small_planes() const { return length * inner <= kLongestRead && inner <= kStripColumns; }
  int64_t strips() const { return outer * ceil_div(inner, kStripColumns); }
  int64_t strip_elements() const { return outer * length * inner / strips(); }

  void finish(const Frame& frame, Results& results, Interval outputs) const {
    results.finish(kind, length, dtype, frame.bytes(output) + (outputs.begin * element_size(dtype)),
                   outputs.size());
  }

  /// Many planes at a time. Short rows are transposed, so that vectors run across them.
  void reduce_planes(const Frame& frame, Interval planes, int thread) const {
    constexpr int64_t kShortRow = 32;
    const int64_t plane = length * inner;
    const int64_t at_once = std::min(kLongestRead / plane, kStripColumns / inner);
    Source::Reader reader(source, frame, thread);
    Results results;
    std::array<T, kLongestRead> transposed;
    for (int64_t first = planes.begin; first < planes.end; first += at_once) {
      const int64_t count = std::min(at_once, planes.end - first);
      const auto* x = static_cast<const T*>(reader.read({first * plane, (first + count) * plane}));
      if (inner == 1 && length < kShortRow && count > 1) {
        copy_block_simd(
            {transposed.data(), {count, 1}, x, {1, length}, {length, count}, sizeof(T)});
        results.add(kind, {transposed.data(), {0, length}, count, count, 0, false});
      } else {
        for (int64_t k = 0; k < count; ++k)
          results.add(kind, {x + (k * plane), {0, length}, inner, inner, k * inner, false});
      }
      finish(frame, results, {first * inner, (first + count) * inner});
    }
  }

  /// The strip's place in the output.
  Interval strip_at(int64_t index) const {
    const int64_t across = ceil_div(inner, kStripColumns);
    const int64_t plane = index / across * inner;
    const int64_t column = index % across * kStripColumns;
    return {plane + column, plane + std::min(column + kStripColumns, inner)};
  }

  void reduce_strip(Source::Reader& reader, Interval strip, Interval rows, Results& results) const {
    const int64_t origin = (strip.begin / inner * length * inner) + (strip.begin % inner);
    const int64_t at_once = !source.is_computed()  ? length
                            : strip.size() < inner ? 1
                                                   : kLongestRead / inner;
    for (int64_t row = rows.begin; row < rows.end; row += at_once) {
      const Interval some{row, std::min(row + at_once, rows.end)};
      const void* x = reader.read(
          {origin + (some.begin * inner), origin + ((some.end - 1) * inner) + strip.size()});
      results.add(kind, {static_cast<const T*>(x), some, inner, strip.size(), 0, row > rows.begin});
    }
  }

  void reduce_in_parts(const Frame& frame) const {
    auto* const all = reinterpret_cast<Results*>(frame.bytes(partial));
    frame.pool.for_each(strips() * parts, [&](int64_t task, int thread) {
      Source::Reader reader(source, frame, thread);
      reduce_strip(reader, strip_at(task / parts), even_share(length, parts, task % parts),
                   all[task]);
    });
    for (int64_t index = 0; index < strips(); ++index) {
      Results* const results = all + (index * parts);
      for (int64_t part = 1; part < parts; ++part)
        results->merge(kind, results[part], strip_at(index).size());
      finish(frame, *results, strip_at(index));
    }
  }

  void operator()(const Frame& frame) const {
    if (parts > 1) return reduce_in_parts(frame);
    if (has_small_planes()) {
      return frame.for_each_range(outer, length * inner, [&](Interval planes, int thread) {
        reduce_planes(frame, planes, thread);
      });
    }
    frame.for_each_range(strips(), strip_elements(), [&](Interval range, int thread) {
      Source::Reader reader(source, frame, thread);
      Results results;
      for (int64_t index = range.begin; index < range.end; ++index) {
        reduce_strip(reader, strip_at(index), {0, length}, results);
        finish(frame, results, strip_at(index));
      }
    });
  }
};

template <typename Results>
[[gnu::cold]] void add_reduction(Planner& planner, std::string_view name, Reduce::Kind kind,
                                 Source source, const SmallDims& shape, const Extents& extents,
                                 const Place& output) {
  const std::string label = planner.label("{}{} {}", source.name(), name, shape);
  Reduction<Results> step{extents, kind, std::move(source), Address::of(output), output.dtype};
  const int64_t threads = planner.machine().threads;
  if (step.strips() < 2 * threads && step.strips() % threads != 0 &&
      step.strip_elements() >= 2 * kSmallestTask) {
    step.parts = std::min({threads, step.length, step.strip_elements() / kSmallestTask});
    step.partial = Address::of(planner.allocate(
        DType::UInt8, {step.strips() * step.parts * int64_t{sizeof(Results)}}, {0}));
  }
  planner.add_step(label, std::move(step));
}

/// What the kernels read an operand of this dtype as. A float holds every byte and int16, so it
/// serves for their extremes.
DType reduced_as(Reduce::Kind kind, DType dtype) {
  if (kind >= Reduce::Min && element_size(dtype) <= 2) return DType::Float32;
  if (!is_float(dtype)) return DType::Int64;
  return dtype == DType::Float64 || kind == Reduce::Product ? DType::Float64 : DType::Float32;
}

}  // namespace

/// Axes that are neighbors in memory are reduced together, the innermost first.
void plan(Planner& planner, const Reduce& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const SmallDims order = Source::best_order(planner, group);
  const DType wide = reduced_as(op.kind, node.type.dtype);
  const SmallDims last_shape = planner.shape(group.head());
  SmallDims shape = planner.shape(node.operands[0]);
  const auto is_left = [&](int64_t k) { return shape[order[k]] != last_shape[order[k]]; };
  Source source(planner, group, wide, order, kLongestRead);
  while (true) {
    Interval axes{0, std::ssize(order)};
    while (axes.end > 0 && !is_left(axes.end - 1)) --axes.end;
    SmallDims reduced = shape;
    for (axes.begin = axes.end;
         axes.begin > 0 && (is_left(axes.begin - 1) || shape[order[axes.begin - 1]] == 1);)
      reduced[order[--axes.begin]] = 1;
    const bool is_last = reduced == last_shape;
    const Place output =
        is_last ? planner.result(group.result(), order) : planner.allocate(wide, reduced, order);
    const auto add = wide == DType::Float32 ? add_reduction<Totals<float>>
                     : wide == DType::Int64 ? add_reduction<Totals<int64_t>>
                                            : add_reduction<Totals<double>>;
    add(planner, to_string(op.kind), op.kind, std::move(source), shape,
        Extents::around(shape, order, axes), output);
    if (is_last) return;
    source = Source(output);
    shape = reduced;
  }
}

[[gnu::cold]] void plan(Planner& planner, const prim::ArgReduce& op, const Group& group) {
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const Reduce::Kind kind = op.largest ? Reduce::Max : Reduce::Min;
  const std::string_view name = op.largest ? "argmax" : "argmin";
  const SmallDims order = Source::best_order(planner, group);
  if (reduced_as(kind, planner.graph()[operand].type.dtype) == DType::Float32) {
    const SmallDims shape = planner.shape(operand);
    Source source(planner, group, DType::Float32, order, kLongestRead);
    return add_reduction<Extremes>(planner, name, kind, std::move(source), shape,
                                   Extents::along(shape, order, op.axis),
                                   planner.result(group.result(), order));
  }
  if (group.feeder) planner.define(operand, Source::store(planner, group, order));
  add_wide_rows(
      planner, name, Rows(planner, group, op.axis),
      [op]<typename T>(const Frame& /*frame*/, std::span<T> row, std::span<int64_t> spare) {
        const auto wins = [&](T a, T b) { return beats(a, b, op.largest); };
        spare[0] = std::ranges::min_element(row, wins) - row.begin();
        return spare.first(1);
      });
}

}  // namespace taper::cpu
