#include "engines/cpu/steps/gemm.h"

#include "base/memory_limit.h"
#include "engines/cpu/steps/quantized_gemm.h"
#include "engines/cpu/steps/steps.h"
#include "engines/cpu/steps/unpacked_gemm.h"
#include "engines/cpu/steps/wide_matmul.h"
#include "graph/evaluate.h"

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

/// In multiply-adds. Even a single row takes as long as a whole tile, since it waits for the same
/// weights.
int64_t work_of_gemm(const Tiling& tiling, const Panels& panels, int64_t batch) {
  return batch * std::max(tiling.rows, kTileRows) * panels.floats();
}

}  // namespace

Blocking choose_blocking(const Machine& machine, const Tiling& tiling, const Panels& panels,
                         int64_t batch) {
  const int64_t k = k_block_size(panels, std::ssize(tiling.tiles));
  const int64_t rows = tiling.rows;
  const int64_t columns = panels.padded_columns();
  const int64_t third_of_cache = machine.cache_floats / 3;

  const int64_t work = work_of_gemm(tiling, panels, batch);
  // Each thread finds its weights in its own cache again only if no task is stolen.
  const int64_t most_tasks =
      machine.threads *
      (machine.threads == 1 || may_stay_cached(machine, tiling, panels) ? 1 : kTasksPerThread);
  const int64_t tasks = ceil_div(std::clamp<int64_t>(work / kSmallestGemm, 1, most_tasks), batch);

  // Threads split the rows where they can, so that each finds its input in its own cache. That
  // makes each read all the weights, so a short, wide GEMM is split by columns.
  int64_t row_blocks =
      ceil_div(rows, std::clamp(third_of_cache / k, kBlockRows.begin, kBlockRows.end));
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
  // Between blocks of K, the partial sums must stay in the cache too.
  if (k < panels.k())
    column_blocks =
        std::max(column_blocks, ceil_div(rows / row_blocks * columns, third_of_cache / 2));
  if (row_blocks % machine.threads != 0 && column_blocks > 1)
    column_blocks = round_up(column_blocks, machine.threads);
  return {k, tiling.split(row_blocks), std::min(column_blocks, panels.count())};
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

Layout without_leading(const Layout& layout, int64_t axes) {
  return {{layout.shape.begin() + axes, layout.shape.end()},
          {layout.strides.begin() + axes, layout.strides.end()},
          layout.offset};
}

/// Into how many ranges to cut K, where the tiles and panels are too few for the threads.
int64_t count_k_splits(const Machine& machine, const Tiling& tiling, const Panels& panels,
                       int64_t batch, const Blocking& blocking) {
  // With less, summing a range's results with the others' takes as long as computing them.
  constexpr int64_t kShortestSplit = 128;
  const int64_t useful_threads =
      std::min(machine.threads, work_of_gemm(tiling, panels, batch) / kSmallestGemm);
  return std::max<int64_t>(
      std::min(useful_threads / (batch * blocking.count()), panels.k() / kShortestSplit), 1);
}

struct GemmStep {
  const Tiling* tiling;
  Address input;
  PackedMatrices weights;
  std::vector<BatchItem> batch;
  Destination to;
  Blocking blocking;
  CacheBlock block;

  int64_t tasks() const { return std::ssize(batch) * blocking.count(); }
  std::span<const Tile> tiles(int64_t task) const { return tiling->range(blocking.tiles(task)); }

  Operands operands(const Frame& frame, int64_t task) const {
    const Panels& panels = weights.panels;
    const BatchItem& item = batch[task / blocking.count()];
    const float* packed = frame.floats(weights.address) + (item.matrix * panels.floats());
    return {frame.floats(input) + item.input,
            packed,
            frame.floats(to.output) + item.output,
            to.bias_at(frame, item.bias),
            &to.epilogue,
            to.residual_at(frame, item.output),
            packed + panels.offset(blocking.panels(task, panels).end % panels.count())};
  }

  void run(const Frame& frame, bool backwards) const {
    const Panels& panels = weights.panels;
    frame.pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
      const Interval range = blocking.panels(task, panels);
      const Operands own = operands(frame, task);
      const int64_t step = backwards ? block.panels : range.size();
      for (int64_t end = range.end; end > range.begin; end -= step) {
        multiply(tiles(task), tiling->runs.data(), panels, {std::max(end - step, range.begin), end},
                 {0, panels.k()}, block, own);
      }
    });
  }

  /// The first range of K goes to the output, and each other to a row of `partial`, which is laid
  /// out like the output. A second loop sums them in order, and applies the epilogue.
  void run_split_k(const Frame& frame, const Place& partial) const {
    const Panels& panels = weights.panels;
    const int64_t splits = partial.shape()[0] + 1;
    const auto partial_of = [&](const Operands& whole, int64_t split) {
      return frame.floats(partial) + ((split - 1) * partial.strides()[0]) +
             (whole.output - frame.floats(to.output));
    };
    frame.pool.for_each(tasks() * splits, [&](int64_t index, int /*thread*/) {
      const int64_t task = index / splits;
      const int64_t split = index % splits;
      const Operands whole = operands(frame, task);
      multiply(tiles(task), tiling->runs.data(), panels, blocking.panels(task, panels),
               even_share(panels.k(), splits, split), block,
               {whole.input, whole.packed, split == 0 ? whole.output : partial_of(whole, split),
                split == 0 ? whole.bias : nullptr});
    });
    frame.pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
      const Operands whole = operands(frame, task);
      const Interval range = blocking.panels(task, panels);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        const Interval columns = panels.columns(panel);
        for (int64_t split = 1; split < splits; ++split)
          add_rows(tiles(task), columns, partial_of(whole, split), whole.output);
        gemm_microkernel(
            {.tiles = tiles(task),
             .runs = tiling->runs.data(),
             .k_range = {panels.k(), panels.k()},
             .columns = columns.size(),
             .input = whole.input,
             .panel = whole.packed + panels.offset(panel),
             .output = whole.output + columns.begin,
             .accumulates = true,
             .epilogue = whole.epilogue,
             .residual = whole.residual != nullptr ? whole.residual + columns.begin : nullptr});
      }
    });
  }

  static void add_rows(std::span<const Tile> tiles, Interval columns, const float* from,
                       float* to) {
    for (const Tile& tile : tiles) {
      for (const int32_t row : std::span(tile.output).first(tile.rows)) {
        const std::span sums(to + row + columns.begin, columns.size());
        binary_floats(prim::Binary::Add, sums.data(), from + row + columns.begin, sums);
      }
    }
  }
};

}  // namespace

Layout WeightOrder::arrange(Layout weight) const {
  if (groups == 0) return weight;
  weight.shape[0] /= groups;
  weight.strides.insert(weight.strides.begin(), weight.shape[0] * weight.strides[0]);
  weight.shape.insert(weight.shape.begin(), groups);
  SmallDims axes = row_major_order(weight.rank());
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  if (k_order != KOrder::ChannelsThenTaps)
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end() - 1);
  return weight.permute(axes);
}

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
                         const SmallDims& order)
    : epilogue(group.epilogue) {
  const Graph& graph = planner.graph();
  // Only a contiguous result is fused with reshapes, so its order holds for any rank.
  const auto order_for = [&](NodeId id) {
    return std::ranges::is_sorted(order) ? row_major_order(graph[id].type.rank()) : order;
  };
  // A residual is read at the output's offsets, so those must leave no gaps.
  if (!graph[group.head()].op.is<prim::MatMul>() && !std::ranges::is_sorted(order) &&
      !group.residual && planner.has_concat_slot(group.result())) {
    output = planner.move_into_concat(group.result());
  } else {
    output = planner.allocate(graph[group.result()].type.dtype, planner.shape(group.head()), order);
    const SmallDims shape = planner.shape(group.result());
    planner.define(group.result(),
                   shape == output.shape() ? output : output.with(Layout::contiguous(shape)));
  }
  if (bias_node && !group.quantizer) bias = planner.contiguous_address(*bias_node);
  if (!group.residual) return;
  const NodeId stored =
      group.sum_quantizer ? planner.graph()[*group.residual].operands[0] : *group.residual;
  residual = Address::of(planner.dense(stored, order_for(stored)));
}

PackedMatrices pack_matrices(Planner& planner, NodeId id, const WeightOrder& order,
                             const SimdFacts& simd) {
  const SmallDims shape = planner.shape(id);
  const int64_t batch_axes = order.batch_axes(std::ssize(shape));
  const int64_t count =
      order.groups > 0 ? order.groups : product(std::span(shape).first(batch_axes));
  const int64_t columns = order.groups > 0 ? shape[0] / order.groups : shape.back();
  const Panels panels(product(shape) / (count * columns), columns, simd);
  const int64_t floats = count * panels.floats();

  if (planner.graph()[id].is_constant) {
    const Format format{"panels",
                        {simd.panel_vectors, order.groups, static_cast<int64_t>(order.k_order)}};
    const float* packed = planner.packed_floats(id, format, floats, [&](float* memory) {
      const Tensor weight = evaluate_constant(planner.graph(), id);
      const Layout stored = order.arrange(Layout::of(weight));
      pack_all(PanelPacker(without_leading(stored, batch_axes), simd),
               leading_offsets(stored, batch_axes), static_cast<const float*>(weight.data()),
               memory, planner.pool());
    });
    return {panels, {packed}};
  }
  const Place source = planner.place(id);
  const Place packed = planner.allocate_floats(floats);
  const Layout stored = order.arrange(source.layout);
  planner.add_step(planner.label("pack {}", source.shape()),
                   [=, packer = PanelPacker(without_leading(stored, batch_axes), simd),
                    offsets = leading_offsets(stored, batch_axes)](const Frame& frame) {
                     pack_all(packer, offsets, static_cast<const float*>(frame.base(source)),
                              frame.floats(packed), frame.pool);
                   });
  return {panels, Address::of(packed)};
}

void add_gemm(Planner& planner, const std::string& name, const Tiling& tiling, const Place& input,
              const PackedMatrices& weights, std::vector<BatchItem> batch, const Destination& to) {
  const Machine& machine = planner.machine();
  const Panels& panels = weights.panels;
  Blocking blocking = choose_blocking(machine, tiling, panels, std::ssize(batch));
  const int64_t splits = count_k_splits(machine, tiling, panels, std::ssize(batch), blocking);
  const CacheBlock block{blocking.k, panels_at_once(machine, panels, blocking.k)};
  GemmStep step{&tiling, Address::of(input),  weights, std::move(batch),
                to,      std::move(blocking), block};
  if (splits > 1) {
    const Place partial = planner.allocate(
        DType::Float32, {splits - 1, extent(to.output.shape(), to.output.strides())}, {0, 1});
    return planner.add_step(planner.label("{}, K split {} ways", name, splits),
                            [step = std::move(step), partial](const Frame& frame) {
                              step.run_split_k(frame, partial);
                            });
  }
  // Weights that almost fit in the cache would each be pushed out just before their next use. So a
  // lone tile goes back and forth through them, and starts with those that it read last.
  const bool turns = may_stay_cached(machine, tiling, panels) && planner.is_lone_gemm();
  planner.add_step(name,
                   [step = std::move(step), turns, backwards = false](const Frame& frame) mutable {
                     step.run(frame, backwards);
                     backwards = turns && !backwards;
                   });
}

Dims batch_offsets(const Layout& operand, SmallDims result) {
  std::copy(operand.shape.end() - 2, operand.shape.end(), result.end() - 2);
  return leading_offsets(operand.expand(result), std::ssize(result) - 2);
}

void plan(Planner& planner, const prim::MatMul& /*op*/, const Group& group) {
  if (const auto weight = QuantizedWeight::of_layer(planner.graph(), group.head()))
    return plan_quantized_matmul(planner, *weight, group);
  if (planner.graph()[group.head()].type.dtype != DType::Float32)
    return plan_wide_matmul(planner, group);
  if (try_unpacked_matmul(planner, group)) return;
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(group.head());
  const int64_t batch_axes = std::ssize(shape) - 2;
  const Place a = planner.in_rows(operands[0]);
  const PackedMatrices b = pack_matrices(planner, operands[1], {}, planner.machine().simd);
  const Destination to(planner, group, group.bias, row_major_order(std::ssize(shape)));

  const SmallDims b_shape = planner.shape(operands[1]);
  const int64_t rows = shape[batch_axes];
  const int64_t columns = shape.back();
  std::vector<BatchItem> batch(1);
  if (batch_axes > 0) {
    const Dims inputs = batch_offsets(a.layout, shape);
    const Dims matrices = leading_offsets(Layout::contiguous({b_shape.begin(), b_shape.end() - 2})
                                              .expand({shape.begin(), shape.end() - 2}),
                                          batch_axes);
    batch.resize(inputs.size());
    for (int64_t k = 0; k < std::ssize(inputs); ++k)
      batch[k] = {inputs[k], matrices[k], k * rows * columns};
  }
  add_gemm(planner, planner.label("matmul {} x {}", a.shape(), b_shape),
           planner.tilings().of_matrix(rows, a.shape().back(), a.strides()[batch_axes], columns), a,
           b, std::move(batch), to);
}

}  // namespace taper::cpu
