#include "engines/cpu/steps/unpacked_gemm.h"

#include "engines/cpu/kernels/unpacked_gemm.h"
#include "engines/cpu/steps/gemm.h"

namespace taper::cpu {
namespace {

struct UnpackedStep {
  UnpackedGemm sizes;  ///< Without its pointers.
  std::vector<ProductOffsets> batch;
  Address a;
  Address b;
  Destination to;

  void multiply(const Frame& frame, Interval products, Interval rows, Interval columns) const {
    UnpackedGemm gemm = sizes;
    const int64_t first = (rows.begin * sizes.columns) + columns.begin;
    gemm.batch = std::span(batch).subspan(products.begin, products.size());
    gemm.rows = rows.size();
    gemm.columns = columns.size();
    gemm.a = frame.floats(a) + (rows.begin * sizes.a_stride);
    gemm.b = frame.floats(b) + (columns.begin * (sizes.is_b_transposed ? sizes.b_stride : 1));
    gemm.output = frame.floats(to.output) + first;
    gemm.bias = to.bias_at(frame, columns.begin);
    gemm.epilogue = &to.epilogue;
    gemm.residual = to.residual_at(frame, first);
    multiply_unpacked(gemm);
  }

  void operator()(const Frame& frame) const {
    const int64_t work = sizes.rows * ((sizes.k * ceil_div(sizes.columns, 4)) + 16);
    // The longer side of a large product is cut, in whole cache lines.
    const int64_t side = ceil_div(std::max(sizes.rows, sizes.columns), 16);
    const int64_t parts = std::clamp<int64_t>(
        std::min<int64_t>(work / kSmallestTask, ceil_div(frame.pool.size(), std::ssize(batch))), 1,
        side);
    frame.for_each_range(
        std::ssize(batch) * parts, work / parts, [&](Interval tasks, int /*thread*/) {
          if (parts == 1) return multiply(frame, tasks, {0, sizes.rows}, {0, sizes.columns});
          for (int64_t task = tasks.begin; task < tasks.end; ++task) {
            const Interval lines = even_share(side, parts, task % parts);
            const auto cut = [&](int64_t size, bool is_longer) {
              return is_longer ? Interval{16 * lines.begin, std::min(16 * lines.end, size)}
                               : Interval{0, size};
            };
            multiply(frame, {task / parts, (task / parts) + 1},
                     cut(sizes.rows, sizes.rows > sizes.columns),
                     cut(sizes.columns, sizes.rows <= sizes.columns));
          }
        });
  }
};

}  // namespace

bool try_unpacked_matmul(Planner& planner, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(group.head());
  const int64_t batch_axes = std::ssize(shape) - 2;
  const int64_t rows = shape[batch_axes];
  const int64_t columns = shape.back();
  const int64_t k = planner.shape(operands[0]).back();
  const int64_t lanes = planner.machine().simd.lanes;
  // The microkernel's vectors run along the columns. Those along K do better if there are only a
  // few.
  const bool is_narrow = k >= lanes && 4 * columns <= lanes;
  const bool is_weight = planner.graph()[operands[1]].is_constant;
  const bool is_small = batch_axes > 0 && rows <= 16 && columns <= 32 && k <= 64;
  if (!is_narrow && (is_weight || (rows > 4 && !is_small))) return false;
  // Such a product has no other parallelism than the microkernel's split of K.
  if (product(shape) < 16 * planner.machine().threads && k > 2 * kSmallestTask && columns > 1)
    return false;

  SmallDims by_columns = row_major_order(std::ssize(shape));
  std::swap(by_columns[batch_axes], by_columns.back());
  Place b = is_narrow ? planner.dense(operands[1], by_columns) : planner.place(operands[1]);
  // A dot product ends in a sum of its lanes, which a short one does not repay.
  const bool is_b_transposed = is_narrow || (b.strides()[batch_axes] == 1 && columns > 1 &&
                                             (k >= 4 * lanes || k >= 2 * columns));
  if (!is_b_transposed) b = planner.in_rows(operands[1]);
  const Place a = planner.in_rows(operands[0]);

  const Dims a_offsets = batch_offsets(a.layout, shape);
  const Dims b_offsets = batch_offsets(b.layout, shape);
  UnpackedStep step{{},
                    {},
                    Address::of(a),
                    Address::of(b),
                    Destination(planner, group, group.bias, row_major_order(std::ssize(shape)))};
  step.sizes.rows = rows;
  step.sizes.columns = step.sizes.output_stride = columns;
  step.sizes.k = k;
  step.sizes.a_stride = a.strides()[batch_axes];
  step.sizes.b_stride = b.strides()[batch_axes + (is_b_transposed ? 1 : 0)];
  step.sizes.is_b_transposed = is_b_transposed;
  step.batch.reserve(a_offsets.size());
  for (int64_t item = 0; item < std::ssize(a_offsets); ++item)
    step.batch.push_back({a_offsets[item], b_offsets[item], item * rows * columns});
  planner.add_step(planner.label("unpacked matmul {} x {}", a.shape(), b.shape()), std::move(step));
  return true;
}

}  // namespace taper::cpu
