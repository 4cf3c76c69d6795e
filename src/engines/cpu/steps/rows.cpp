// Steps that work along one axis: softmax, norms, reductions and running sums.
#include <numeric>

#include "base/elements.h"
#include "engines/cpu/steps/steps.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

using prim::Reduce;

/// A group's first operand as adjacent rows along some axes, and its result in the same order.
struct Rows {
  Place input;
  Place output;
  int64_t length = 1;

  Rows(Planner& planner, const Group& group, const SmallDims& axes) {
    const NodeId operand = planner.graph()[group.head()].operands[0];
    const SmallDims stored = planner.place(operand).layout.order();
    SmallDims order;
    for (const bool is_along : {false, true}) {
      for (const int64_t axis : stored) {
        if (std::ranges::binary_search(axes, axis) == is_along) order.push_back(axis);
      }
    }
    input = planner.dense(operand, order);
    output = planner.result(group.result(), order);
    for (const int64_t axis : axes) length *= input.shape()[axis];
  }

  int64_t count() const { return input.layout.element_count() / length; }
};

/// Adds a step that calls `kernel(frame, input row, output row)`.
void add_float_rows(Planner& planner, std::string_view name, const Rows& rows, const auto& kernel) {
  planner.add_step(
      planner.label("{} {}", name, rows.input.shape()),
      [kernel, input = Address::of(rows.input), output = Address::of(rows.output),
       length = rows.length, count = rows.count()](const Frame& frame) {
        frame.for_each_range(count, 2 * length, [&](Interval range, int /*thread*/) {
          for (int64_t at = range.begin * length; at < range.end * length; at += length)
            kernel(frame, frame.floats(input) + at, std::span(frame.floats(output) + at, length));
        });
      });
}

/// The same for any dtype. `kernel(row, spare, store)` gets the row as doubles or as int64, and
/// room for as many integers. It passes `store` a span of results.
void add_wide_rows(Planner& planner, std::string_view name, const Rows& rows, const auto& kernel) {
  const Place scratch =
      planner.allocate(DType::Int64, {planner.machine().threads, 2, rows.length}, {0, 1, 2});
  planner.add_step(planner.label("{} {}", name, rows.input.shape()), [=, count = rows.count()](
                                                                         const Frame& frame) {
    const auto run_as = [&]<typename T>(T) {
      frame.for_each_range(count, 4 * rows.length, [&](Interval range, int thread) {
        const int64_t first = thread * scratch.strides()[0];
        const std::span row(static_cast<T*>(frame.base(scratch)) + first, rows.length);
        const std::span spare(static_cast<int64_t*>(frame.base(scratch)) + first + rows.length,
                              rows.length);
        for (int64_t index = range.begin; index < range.end; ++index) {
          load_elements<T>(rows.input.dtype, frame.bytes(rows.input), index * rows.length, 1, row);
          kernel(row, spare, [&]<typename Result>(std::span<Result> results) {
            store_elements<Result>(results, rows.output.dtype, frame.bytes(rows.output),
                                   index * std::ssize(results));
          });
        }
      });
    };
    is_float(rows.input.dtype) ? run_as(double{}) : run_as(int64_t{});
  });
}

template <typename T>
int64_t position_of_extreme(std::span<T> row, bool largest) {
  return std::ranges::min_element(row, [&](T a, T b) { return beats(a, b, largest); }) -
         row.begin();
}

/// From [outer, length, inner] to [outer, inner], by strips of the inner axis.
struct FloatReduction {
  /// A strip's running results fit in the first-level cache.
  static constexpr int64_t kColumns = 1024;

  Reduce::Kind kind;
  Place input;
  Place output;
  int64_t outer;
  int64_t length;
  int64_t inner;
  /// With fewer strips than threads, each strip's rows are shared out in this many parts.
  int64_t parts = 1;
  Place partial = {};  ///< [strip, part, kColumns]

  int64_t strips() const { return outer * ceil_div(inner, kColumns); }
  int64_t strip_elements() const { return outer * length * inner / strips(); }

  void operator()(const Frame& frame) const {
    if (parts == 1) {
      return frame.for_each_range(strips(), strip_elements(), [&](Interval range, int /*thread*/) {
        std::array<double, kColumns> results;
        for (int64_t index = range.begin; index < range.end; ++index) {
          const Strip strip = strip_at(frame, index);
          reduce(strip, {0, length}, results.data());
          finish(strip, results.data());
        }
      });
    }
    auto* const all = static_cast<double*>(frame.base(partial));
    frame.pool.for_each(strips() * parts, [&](int64_t task, int /*thread*/) {
      reduce(strip_at(frame, task / parts), even_share(length, parts, task % parts),
             all + (task * kColumns));
    });
    for (int64_t index = 0; index < strips(); ++index) {
      const Strip strip = strip_at(frame, index);
      double* const results = all + (index * parts * kColumns);
      for (int64_t part = 1; part < parts; ++part)
        merge({results, strip.output.size()}, results + (part * kColumns));
      finish(strip, results);
    }
  }

  struct Strip {
    const float* input;
    std::span<float> output;
  };

  Strip strip_at(const Frame& frame, int64_t index) const {
    const int64_t across = (inner + kColumns - 1) / kColumns;
    const int64_t row = across == 1 ? index : index / across;
    const int64_t column = (index - (row * across)) * kColumns;
    return {frame.floats(input) + (row * length * inner) + column,
            std::span(frame.floats(output) + (row * inner) + column,
                      std::min(kColumns, inner - column))};
  }

  void reduce(const Strip& strip, Interval rows, double* results) const {
    const float* first = strip.input + (rows.begin * inner);
    if (inner == 1) {
      *results = reduce_floats(kind, std::span(first, rows.size()));
    } else {
      reduce_rows(kind, first, rows.size(), inner, std::ssize(strip.output), results);
    }
  }

  void merge(std::span<double> results, const double* more) const {
    for (double& result : results) {
      if (kind == Reduce::Sum || kind == Reduce::Mean) {
        result += *more;
      } else if (beats(*more, result, kind == Reduce::Max)) {
        result = *more;
      }
      ++more;
    }
  }

  void finish(const Strip& strip, const double* results) const {
    scale_to_floats(results, kind == Reduce::Mean ? 1 / static_cast<double>(length) : 1,
                    strip.output);
  }
};

/// Reduces where the tensor lies, if the axes are neighbors in memory.
void plan_float_reduction(Planner& planner, const Reduce& op, const Group& group) {
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const Layout layout = planner.place(operand).layout;
  const auto is_reduced = [&](int64_t axis) {
    return layout.shape[axis] > 1 && std::ranges::binary_search(op.axes, axis);
  };
  SmallDims order = layout.order();
  const auto first = std::ranges::find_if(order, is_reduced);
  const auto rest = std::stable_partition(first, order.end(), is_reduced);
  const auto size_of = [&](auto begin, auto end) {
    return product(permuted(layout.shape, SmallDims(begin, end)));
  };
  FloatReduction step{op.kind,
                      planner.dense(operand, order),
                      planner.result(group.result(), order),
                      size_of(order.begin(), first),
                      size_of(first, rest),
                      size_of(rest, order.end())};
  if (const int64_t threads = planner.machine().threads;
      step.strips() < threads && step.strip_elements() >= 2 * kSmallestTask) {
    step.parts = std::min({threads, step.length, step.strip_elements() / kSmallestTask});
    step.partial = planner.allocate(DType::Float64,
                                    {step.strips() * step.parts * FloatReduction::kColumns}, {0});
  }
  planner.add_step(planner.label("{} {}", to_string(op.kind), layout.shape), step);
}

/// A short axis cannot fill a vector, so the vectors run across the other axes instead.
void plan_short_softmax(Planner& planner, const prim::Softmax& op, const Group& group) {
  constexpr int64_t kStrip = 256;
  const NodeId operand = planner.graph()[group.head()].operands[0];
  const Layout layout = planner.place(operand).layout;
  SmallDims order = layout.order();
  if (Layout::dense(layout.shape, order).strides[op.axis] < planner.machine().simd.lanes) {
    std::ranges::stable_partition(order, [&](int64_t axis) { return axis == op.axis; });
  }
  const Place input = planner.dense(operand, order);
  const Place output = planner.result(group.result(), order);
  const int64_t length = layout.shape[op.axis];
  const int64_t inner = input.strides()[op.axis];
  const int64_t strips = ceil_div(inner, kStrip);
  const int64_t tasks = layout.element_count() / (length * inner) * strips;
  planner.add_step(planner.label("softmax {}", layout.shape), [=](const Frame& frame) {
    frame.for_each_range(tasks, 2 * length * (inner / strips), [&](Interval range, int /*thread*/) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t column = task % strips * kStrip;
        const int64_t at = (task / strips * length * inner) + column;
        softmax_columns(op.kind, frame.floats(input) + at, length, inner,
                        std::min(kStrip, inner - column), frame.floats(output) + at);
      }
    });
  });
}

}  // namespace

void plan(Planner& planner, const prim::Softmax& op, const Group& group) {
  // From here on, a row's own work outweighs that of combining its lanes.
  constexpr int64_t kLongRow = 32;
  const SmallDims shape = planner.shape(group.head());
  if (shape[op.axis] < kLongRow && product(shape) >= kLongRow * shape[op.axis])
    return plan_short_softmax(planner, op, group);
  add_float_rows(planner, "softmax", Rows(planner, group, {op.axis}),
                 [op](const Frame& /*frame*/, const float* x, std::span<float> out) {
                   softmax_row(op.kind, x, out);
                 });
}

void plan(Planner& planner, const prim::Norm& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const Address scale = planner.contiguous_address(node.operands[1]);
  const Address shift = planner.contiguous_address(node.operands[2]);
  add_float_rows(planner, op.centered ? "layer norm" : "rms norm",
                 Rows(planner, group, {node.type.rank() - 1}),
                 [=](const Frame& frame, const float* x, std::span<float> out) {
                   norm_row(op.centered, static_cast<float>(op.epsilon), x, frame.floats(scale),
                            frame.floats(shift), out);
                 });
}

void plan(Planner& planner, const Reduce& op, const Group& group) {
  if (planner.graph()[group.head()].type.dtype == DType::Float32 && op.kind != Reduce::Product)
    return plan_float_reduction(planner, op, group);
  add_wide_rows(planner, to_string(op.kind), Rows(planner, group, op.axes),
                [kind = op.kind]<typename T>(std::span<T> row, auto /*spare*/, const auto& store) {
                  if (kind == Reduce::Min || kind == Reduce::Max)
                    return store(row.subspan(position_of_extreme(row, kind == Reduce::Max), 1));
                  row[0] = kind == Reduce::Product
                               ? std::accumulate(row.begin(), row.end(), T{1}, wrapping_mul<T>)
                               : std::accumulate(row.begin(), row.end(), T{}, wrapping_add<T>) /
                                     static_cast<T>(kind == Reduce::Mean ? row.size() : 1);
                  store(row.first(1));
                });
}

void plan(Planner& planner, const prim::ArgReduce& op, const Group& group) {
  add_wide_rows(planner, op.largest ? "argmax" : "argmin", Rows(planner, group, {op.axis}),
                [op](auto row, auto /*spare*/, const auto& store) {
                  int64_t position = position_of_extreme(row, op.largest);
                  store(std::span(&position, 1));
                });
}

void plan(Planner& planner, const prim::CumSum& op, const Group& group) {
  add_wide_rows(planner, "cumsum", Rows(planner, group, {op.axis}),
                []<typename T>(std::span<T> row, auto /*spare*/, const auto& store) {
                  std::partial_sum(row.begin(), row.end(), row.begin(), wrapping_add<T>);
                  store(row);
                });
}

void plan(Planner& planner, const prim::Sort& op, const Group& group) {
  add_wide_rows(planner, "sort", Rows(planner, group, {op.axis}),
                [op](auto row, std::span<int64_t> positions, const auto& store) {
                  sort_positions(op, row.data(), positions);
                  store(positions.first(op.count.value()));
                });
}

}  // namespace taper::cpu
