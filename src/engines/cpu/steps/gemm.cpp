#include "engines/cpu/steps/gemm.h"

#include "base/memory_limit.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// Multiply-adds in the smallest task that is worth handing to another core: a few microseconds.
constexpr int64_t kSmallestGemm = int64_t{1} << 18;
/// Rows in a block. With fewer, weights would be needed faster than memory can supply them. More
/// gain nothing, and push the block's results out of the cache before the next kernel reads them.
constexpr Interval kBlockRows = {24, 384};

/// Whether a lone tile that runs again at once, as in a recurrent network, can find a useful part
/// of its weights still in the second-level caches.
bool may_stay_cached(const Machine& machine, const Tiling& tiling, const Panels& panels) {
  return tiling.tiles.size() == 1 && panels.floats() <= 4 * machine.threads * machine.cache_floats;
}

/// As the body of a recurrent layer has. Any others would take the cache in between.
bool has_one_gemm(const Graph& graph) {
  constexpr int64_t kLargestBody = 256;
  return graph.size() <= kLargestBody && std::ranges::count_if(graph.nodes, [](const Node& node) {
                                           return node.op.is<prim::MatMul, prim::Convolution>();
                                         }) == 1;
}

}  // namespace

Blocking choose_blocking(const Machine& machine, const Tiling& tiling, const Panels& panels,
                         int64_t batch) {
  const int64_t depth = k_block_size(panels, std::ssize(tiling.tiles));
  const int64_t rows = tiling.rows();
  const int64_t columns = panels.floats() / panels.depth();
  const int64_t third_of_cache = machine.cache_floats / 3;

  // Even a single row takes as long as a whole tile, since it waits for the same weights.
  const int64_t work = batch * std::max(rows, kTileRows) * panels.floats();
  // Each thread finds its weights in its own cache again only if no task is stolen.
  const int64_t most_tasks =
      machine.threads *
      (machine.threads == 1 || may_stay_cached(machine, tiling, panels) ? 1 : kTasksPerThread);
  const int64_t tasks = ceil_div(std::clamp<int64_t>(work / kSmallestGemm, 1, most_tasks), batch);

  // Threads split the rows where they can, so that each finds its input in its own cache. That
  // makes each read all the weights, so a short, wide product is split by columns.
  int64_t row_blocks =
      ceil_div(rows, std::clamp(third_of_cache / depth, kBlockRows.begin, kBlockRows.end));
  if (tasks > 1 && (4 * rows >= columns || rows >= 4 * kBlockRows.begin * machine.threads)) {
    const bool weights_stay_cached = panels.floats() <= third_of_cache;
    row_blocks =
        std::max(row_blocks, weights_stay_cached || panels.count() == 1
                                 ? tasks
                                 : std::min(machine.threads, ceil_div(rows, kBlockRows.begin)));
  }
  if (row_blocks > machine.threads) row_blocks = round_up(row_blocks, machine.threads);
  row_blocks = std::min(row_blocks, std::ssize(tiling.tiles));

  int64_t column_blocks = ceil_div(tasks, row_blocks);
  // Between passes, the partial sums must stay in the cache too.
  if (depth < panels.depth())
    column_blocks =
        std::max(column_blocks, ceil_div(rows / row_blocks * columns, third_of_cache / 2));
  if (row_blocks % machine.threads != 0 && column_blocks > 1)
    column_blocks = round_up(column_blocks, machine.threads);
  return {depth, tiling.split(row_blocks), std::min(column_blocks, panels.count())};
}

namespace {

void pack_all(const PanelPacker& packer, const Dims& offsets, const float* source, float* packed,
              ThreadPool& pool) {
  const Panels& panels = packer.panels();
  const Frame frame{{}, pool};
  frame.for_each_range(std::ssize(offsets) * panels.count(), panels.floats() / panels.count(),
                       [&](Interval range, int /*thread*/) {
                         for (int64_t k = range.begin; k < range.end; ++k) {
                           const int64_t matrix = k / panels.count();
                           packer.pack(k % panels.count(), source + offsets[matrix],
                                       packed + (matrix * panels.floats()));
                         }
                       });
}

Layout without_leading(Layout layout, int64_t axes) {
  layout.shape.erase(layout.shape.begin(), layout.shape.begin() + axes);
  layout.strides.erase(layout.strides.begin(), layout.strides.begin() + axes);
  return layout;
}

}  // namespace

Dims leading_offsets(const Layout& layout, int64_t axes) {
  require_memory(static_cast<double>(product(std::span(layout.shape).first(axes))),
                 sizeof(BatchItem));
  Dims offsets = {0};
  for (int64_t axis = 0; axis < axes; ++axis) {
    Dims longer;
    for (const int64_t outer : offsets) {
      for (int64_t k = 0; k < layout.shape[axis]; ++k)
        longer.push_back(outer + (k * layout.strides[axis]));
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Destination::Destination(Planner& planner, const Group& group, std::optional<NodeId> bias_node,
                         const Dims& order)
    : epilogue(group.epilogue) {
  const Graph& graph = planner.graph();
  // Only a contiguous result is fused with reshapes, so its order holds for any rank.
  const auto order_for = [&](NodeId id) {
    return std::ranges::is_sorted(order) ? identity_order(graph[id].type.rank()) : order;
  };
  // A residual is read at the output's offsets, so those must leave no gaps.
  if (!graph[group.head()].op.is<prim::MatMul>() && !group.residual &&
      planner.has_concat_slot(group.result())) {
    output = planner.move_into_concat(group.result());
  } else {
    output = planner.allocate(graph[group.result()].type.dtype, planner.shape(group.head()), order);
    planner.define(group.result(), output.with(Layout::dense(planner.shape(group.result()),
                                                             order_for(group.result()))));
  }
  if (bias_node && !group.rounding) bias = planner.contiguous(*bias_node);
  if (!group.residual) return;
  const NodeId stored =
      group.sum_quantizer ? planner.graph()[*group.residual].operands[0] : *group.residual;
  residual = planner.dense(stored, order_for(stored));
}

PackedMatrices pack_matrices(Planner& planner, NodeId id, int64_t batch_axes,
                             const Arrange& arrange, const SimdFacts& simd) {
  const Layout arranged = arrange(Layout::contiguous(planner.shape(id)));
  const Layout matrix = without_leading(arranged, batch_axes);
  const Panels panels(matrix.element_count() / matrix.shape.back(), matrix.shape.back(), simd);
  const int64_t floats = arranged.element_count() / matrix.element_count() * panels.floats();

  if (planner.graph()[id].is_constant) {
    const std::string format = fmt::format("panels {} {} {} {}", simd.panel_vectors, batch_axes,
                                           to_string(arranged.shape), to_string(arranged.strides));
    return {panels, planner.packed(id, format, floats, [&](const Tensor& weight, float* packed) {
              const Layout stored = arrange(Layout::of(weight));
              pack_all(PanelPacker(without_leading(stored, batch_axes), simd),
                       leading_offsets(stored, batch_axes),
                       static_cast<const float*>(weight.data()), packed, planner.pool());
            })};
  }
  const Place source = planner.place(id);
  const Place packed = planner.allocate_floats(floats);
  const Layout stored = arrange(source.layout);
  planner.add_step("pack " + to_string(source.shape()),
                   [=, packer = PanelPacker(without_leading(stored, batch_axes), simd),
                    offsets = leading_offsets(stored, batch_axes)](const Frame& frame) {
                     pack_all(packer, offsets, static_cast<const float*>(frame.base(source)),
                              frame.floats(packed), frame.pool);
                   });
  return {panels, packed};
}

void add_gemm(Planner& planner, const std::string& name, Tiling tiling, const Place& input,
              PackedMatrices weights, std::vector<BatchItem> batch, Destination destination) {
  Blocking blocking = choose_blocking(planner.machine(), tiling, weights.panels, std::ssize(batch));
  const CacheBlock sweep{blocking.depth,
                         panels_at_once(planner.machine(), weights.panels, blocking.depth)};
  // Weights that almost fit in the cache would each be pushed out just before their next use. So a
  // lone tile goes back and forth through them, and starts with those that it read last.
  const bool turns =
      may_stay_cached(planner.machine(), tiling, weights.panels) && has_one_gemm(planner.graph());
  planner.add_step(
      name, [input, sweep, turns, backwards = false, tiling = std::move(tiling),
             weights = std::move(weights), batch = std::move(batch), to = std::move(destination),
             blocking = std::move(blocking)](const Frame& frame) mutable {
        const Panels& panels = weights.panels;
        const int64_t blocks = blocking.count();
        frame.pool.for_each(std::ssize(batch) * blocks, [&](int64_t task, int /*thread*/) {
          const BatchItem& item = batch[task / blocks];
          const Interval range = blocking.panels(task, panels);
          const float* packed = frame.floats(weights.place) + (item.matrix * panels.floats());
          const Operands operands{frame.floats(input) + item.input,
                                  packed,
                                  frame.floats(to.output) + item.output,
                                  to.bias_at(frame, item.bias),
                                  &to.epilogue,
                                  to.residual_at(frame, item.output),
                                  packed + panels.offset(range.end % panels.count())};
          const int64_t step = backwards ? sweep.panels : range.size();
          for (int64_t end = range.end; end > range.begin; end -= step) {
            multiply(tiling.range(blocking.tiles(task)), tiling.runs.data(), panels,
                     {std::max(end - step, range.begin), end}, sweep, operands);
          }
        });
        backwards = turns && !backwards;
      });
}

void plan(Planner& planner, const prim::MatMul& /*op*/, const Group& group) {
  if (const auto weight = quantized_weight(planner.graph(), group.head()))
    return plan_quantized_matmul(planner, *weight, group);
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Dims shape = planner.shape(group.head());
  const int64_t batch_axes = std::ssize(shape) - 2;
  const Place a = planner.in_rows(operands[0]);
  PackedMatrices b =
      pack_matrices(planner, operands[1], batch_axes, std::identity{}, planner.machine().simd);
  Destination destination(planner, group, group.bias, identity_order(std::ssize(shape)));

  const Dims batch_shape(shape.begin(), shape.end() - 2);
  const Dims b_shape = planner.shape(operands[1]);
  const Dims inputs = leading_offsets(a.layout.expand(shape), batch_axes);
  const Dims matrices = leading_offsets(
      Layout::contiguous({b_shape.begin(), b_shape.end() - 2}).expand(batch_shape), batch_axes);
  const int64_t rows = shape[batch_axes];
  const int64_t columns = shape.back();
  std::vector<BatchItem> batch;
  batch.reserve(inputs.size());
  for (int64_t k = 0; k < std::ssize(inputs); ++k)
    batch.push_back({inputs[k], matrices[k], k * rows * columns});
  add_gemm(planner, fmt::format("matmul {} x {}", to_string(a.shape()), to_string(b_shape)),
           tile_matrix(rows, a.shape().back(), a.strides()[batch_axes], columns), a, std::move(b),
           std::move(batch), std::move(destination));
}

}  // namespace taper::cpu
