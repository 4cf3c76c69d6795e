#include "engines/cpu/steps/wide_matmul.h"

#include "base/elements.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/chain.h"
#include "engines/cpu/steps/gemm.h"
#include "graph/ops.h"
#include "graph/ranges.h"

namespace taper::cpu {
namespace {

/// Doubles multiply faster than int64, and serve for integers whose sums they hold exactly.
DType summed_as(Planner& planner, const Node& node) {
  if (is_float(node.type.dtype)) return DType::Float64;
  auto largest = static_cast<double>(planner.shape(node.operands[0]).back());
  for (const NodeId id : node.operands) {
    const Bounds bounds = bounds_of(planner.graph(), id);
    largest *= std::max(-static_cast<double>(bounds.min), static_cast<double>(bounds.max));
  }
  return largest < kLargestExact ? DType::Float64 : DType::Int64;
}

Place contiguous_as(Planner& planner, NodeId id, DType dtype) {
  if (planner.graph()[id].type.dtype == dtype) return planner.contiguous(id);
  const SmallDims order = row_major_order(planner.graph()[id].type.rank());
  const Place copy = planner.allocate(dtype, planner.shape(id), order);
  add_chain(planner, Chain(planner, Group(), id, dtype, order), copy);
  return copy;
}

}  // namespace

void plan_wide_matmul(Planner& planner, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const DType wide = summed_as(planner, node);
  const Place a = contiguous_as(planner, node.operands[0], wide);
  const Place b = contiguous_as(planner, node.operands[1], wide);
  const Place result = planner.result(group.result(), row_major_order(node.type.rank()));
  const int64_t rows = result.shape().end()[-2];
  const int64_t columns = result.shape().back();
  const int64_t k = a.shape().back();
  const int64_t panels = ceil_div(columns, WidePanel::kColumns);
  const Place packed =
      planner.allocate(wide, {planner.machine().threads, k * WidePanel::kColumns}, {0, 1});
  planner.add_step(
      planner.label("matmul {} x {} in {}", a.shape(), b.shape(), to_string(wide)),
      [=, lefts = batch_offsets(a.layout, result.shape()),
       rights = batch_offsets(b.layout, result.shape())](const Frame& frame) {
        frame.for_each_range(
            std::ssize(lefts) * panels, (rows + 8) * (k + 8), [&](Interval tasks, int thread) {
              for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                const int64_t item = task / panels;
                const int64_t column = task % panels * WidePanel::kColumns;
                multiply_wide_panel(
                    {.wide = wide,
                     .rows = rows,
                     .k = k,
                     .columns = std::min(WidePanel::kColumns, columns - column),
                     .stride = columns,
                     .a = frame.bytes(a) + (8 * lefts[item]),
                     .b = frame.bytes(b) + (8 * (rights[item] + column)),
                     .packed = frame.bytes(packed) + (8 * thread * packed.strides()[0]),
                     .dtype = result.dtype,
                     .output = frame.bytes(result) +
                               (((item * rows * columns) + column) * element_size(result.dtype))});
              }
            });
      });
}

}  // namespace taper::cpu
