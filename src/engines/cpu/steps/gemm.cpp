#include "engines/cpu/steps/gemm.h"

#include <utility>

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

/// How a GEMM is cut into tasks.
struct Blocking {
  int64_t k;                   ///< Of one cache block.
  std::vector<Interval> rows;  ///< Of tiles.
  int64_t column_blocks;

  int64_t count() const { return std::ssize(rows) * column_blocks; }
  Interval tiles(int64_t task) const { return rows[task % count() / column_blocks]; }
  Interval panels(int64_t task, const Panels& all) const {
    return even_share(all.count(), column_blocks, task % column_blocks);
  }
};

/// A task keeps a block of the input in the second-level cache, and streams weights past it.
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
  row_blocks = std::min<int64_t>(row_blocks, std::ssize(tiling.tiles));

  int64_t column_blocks = ceil_div(tasks, row_blocks);
  // Between blocks of K, the partial sums must stay in the cache too.
  if (k < panels.k())
    column_blocks =
        std::max(column_blocks, ceil_div(rows / row_blocks * columns, third_of_cache / 2));
  if (row_blocks % machine.threads != 0 && column_blocks > 1)
    column_blocks = round_up(column_blocks, machine.threads);
  return {k, tiling.split(row_blocks), std::min(column_blocks, panels.count())};
}

/// Into how many ranges to cut K, where the tiles and panels are too few for the threads.
int64_t count_k_splits(const Machine& machine, const Tiling& tiling, const PackedMatrices& weights,
                       int64_t batch, const Blocking& blocking) {
  // With less, summing a range's results with the others' takes as long as computing them.
  constexpr int64_t kShortestSplit = 128;
  const Panels& panels = weights.panels;
  const int64_t useful_threads =
      std::min(machine.threads, work_of_gemm(tiling, panels, batch) / kSmallestGemm);
  return std::max<int64_t>(std::min(useful_threads / (batch * blocking.count()),
                                    panels.k() / std::max(kShortestSplit, weights.k_step())),
                           1);
}

/// Where several tasks read the same rows, those are prepared once for all.
void prepare_beforehand(Planner& planner, const PackedMatrices& weights, GemmRows& rows,
                        std::vector<BatchItem>& batch) {
  const int64_t floats = rows.tiling->rows * weights.prepared_length(rows.length);
  const Place prepared = planner.allocate_floats(std::ssize(batch) * floats);
  std::vector<BatchItem> sources = batch;
  for (int64_t k = 0; k < std::ssize(batch); ++k) sources[k].output = batch[k].input = k * floats;
  add_preparation(planner, weights, *rows.preparation, rows.length, rows.input, prepared,
                  std::move(sources));
  rows = {Address::of(prepared), rows.tiling};
}

int64_t unpacked_floats(const PackedMatrices& weights, const CacheBlock& block) {
  return weights.kernel->unpack != nullptr ? block.panels * block.k * weights.panels.width(0) : 0;
}

struct GemmStep {
  GemmRows rows;
  PackedMatrices weights;
  std::vector<BatchItem> batch;
  Destination to;
  Int8Scaler scaler;
  Blocking blocking;
  CacheBlock block;
  ThreadScratch scratch;  ///< For a task's unpacked weights, and then its prepared rows.

  int64_t tasks() const { return std::ssize(batch) * blocking.count(); }
  const BatchItem& item_of(int64_t task) const { return batch[task / blocking.count()]; }
  std::span<const Tile> tiles(int64_t task) const {
    return rows.tiling->range(blocking.tiles(task));
  }

  Operands operands(const Frame& frame, int64_t task, int thread) const {
    const BatchItem& item = item_of(task);
    const std::byte* packed = frame.bytes(weights.address) + (item.matrix * weights.matrix_bytes());
    Operands all{
        .input = frame.bytes(rows.input) + (item.input * weights.kernel->input_bytes),
        .packed = packed,
        .to = to.output.dtype == DType::Float32 ? to.float_output(frame, item.output, item.bias)
                                                : FloatOutput(),
        .upcoming = packed + weights.panel_offset(blocking.panels(task, weights.panels).end %
                                                  weights.panels.count())};
    all.unpacked = frame.floats(scratch, thread);
    if (rows.preparation != nullptr) {
      float* const own = all.unpacked + unpacked_floats(weights, block);
      all.input_start = tiles(task).front().input[0];
      weights.prepare(rows.preparation->range(blocking.tiles(task)), rows.length, item.matrix,
                      static_cast<const float*>(std::exchange(all.input, own)), own,
                      all.input_start);
    }
    return all;
  }

  void run_task(const Frame& frame, int64_t task, int thread, bool backwards) const {
    const Panels& panels = weights.panels;
    const Interval range = blocking.panels(task, panels);
    Operands own = operands(frame, task, thread);
    std::optional<Int8Scaling> scaling;
    if (scaler) own.int8 = &scaling.emplace(scaler(frame, to, item_of(task)));
    const int64_t step = backwards ? block.panels : range.size();
    for (int64_t end = range.end; end > range.begin; end -= step) {
      multiply(tiles(task), rows.tiling->runs.data(), weights,
               {std::max(end - step, range.begin), end}, {0, panels.k()}, block, own);
    }
  }

  /// The first range of K goes to the output, and each other to a row of `partial`, which is laid
  /// out like the output. A second loop sums them in order, and applies the epilogue.
  void run_split_k(const Frame& frame, const Place& partial) const {
    const Panels& panels = weights.panels;
    const int64_t splits = partial.shape()[0] + 1;
    const auto partial_of = [&](int64_t task, int64_t split) {
      return frame.floats(partial) + ((split - 1) * partial.strides()[0]) + item_of(task).output;
    };
    frame.pool.for_each(tasks() * splits, [&](int64_t index, int thread) {
      const int64_t task = index / splits;
      const int64_t split = index % splits;
      const int64_t step = weights.k_step();
      const Interval steps = even_share(ceil_div(panels.k(), step), splits, split);
      Operands part = operands(frame, task, thread);
      part.to = split == 0 ? FloatOutput{part.to.output, part.to.bias}
                           : FloatOutput{partial_of(task, split)};
      multiply(tiles(task), rows.tiling->runs.data(), weights, blocking.panels(task, panels),
               {steps.begin * step, std::min(steps.end * step, panels.k())}, block, part);
    });
    frame.pool.for_each(tasks(), [&](int64_t task, int /*thread*/) {
      const int64_t first = item_of(task).output;
      const Interval range = blocking.panels(task, panels);
      for (int64_t panel = range.begin; panel < range.end; ++panel) {
        const Interval columns = panels.columns(panel);
        for (int64_t split = 1; split < splits; ++split)
          add_rows(tiles(task), columns, partial_of(task, split), frame.floats(to.output) + first);
        finish_tiles(tiles(task), columns.size(), to.float_output(frame, first + columns.begin, 0));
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

Destination::Destination(Planner& planner, const Group& group, std::optional<NodeId> bias_node,
                         const SmallDims& order)
    : epilogue(group.epilogue) {
  epilogue.is_approximate = planner.allows_fp16();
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

GemmRows matrix_rows(Planner& planner, const Place& input, int64_t length,
                     const PackedMatrices& weights) {
  const int64_t rows = input.shape().end()[-2];
  const int64_t stride = input.strides().end()[-2];
  const int64_t columns = weights.panels.columns();
  Tilings& tilings = planner.tilings();
  if (weights.kernel->prepare == nullptr)
    return {Address::of(input), &tilings.of_matrix(rows, length, stride, columns)};
  const int64_t prepared = weights.prepared_length(length);
  return {Address::of(input), &tilings.of_matrix(rows, prepared, prepared, columns),
          &tilings.of_matrix(rows, length, stride, prepared), length};
}

void add_preparation(Planner& planner, const PackedMatrices& weights, const Tiling& rows,
                     int64_t length, const Address& input, const Place& prepared,
                     std::vector<BatchItem> batch) {
  const std::string name = planner.label("{}inputs {}", weights.kernel->name,
                                         SmallDims{std::ssize(batch) * rows.rows, length});
  planner.add_step(name, [=, &rows, prepared = Address::of(prepared),
                          batch = std::move(batch)](const Frame& frame) {
    frame.for_each_range(std::ssize(rows.tiles), std::ssize(batch) * kTileRows * length,
                         [&](Interval tiles, int /*thread*/) {
                           for (const BatchItem& item : batch) {
                             weights.prepare(rows.range(tiles), length, item.matrix,
                                             frame.floats(input) + item.input,
                                             frame.floats(prepared) + item.output);
                           }
                         });
  });
}

void add_gemm(Planner& planner, const std::string& name, GemmRows rows,
              const PackedMatrices& weights, std::vector<BatchItem> batch, const Destination& to,
              Int8Scaler scaler) {
  const Tiling& tiling = *rows.tiling;
  const Panels& panels = weights.panels;
  const Machine& machine = planner.machine();
  Blocking blocking = choose_blocking(machine, tiling, panels, std::ssize(batch));
  const int64_t splits = count_k_splits(machine, tiling, weights, std::ssize(batch), blocking);
  const CacheBlock block = cache_block(machine, weights, blocking.k);
  if (rows.preparation != nullptr && (blocking.column_blocks > 1 || splits > 1))
    prepare_beforehand(planner, weights, rows, batch);

  int64_t room = unpacked_floats(weights, block);
  if (rows.preparation != nullptr) {
    room += std::ranges::max(blocking.rows, {}, &Interval::size).size() * kTileRows *
            weights.prepared_length(rows.length);
  }
  GemmStep step{rows,
                weights,
                std::move(batch),
                to,
                std::move(scaler),
                std::move(blocking),
                block,
                planner.thread_scratch(room)};
  const std::string label = planner.label("{}{}", weights.kernel->name, name);
  if (splits > 1) {
    const Place partial = planner.allocate(
        DType::Float32, {splits - 1, extent(to.output.shape(), to.output.strides())}, {0, 1});
    return planner.add_step(planner.label("{}, K split {} ways", label, splits),
                            [step = std::move(step), partial](const Frame& frame) {
                              step.run_split_k(frame, partial);
                            });
  }
  // Weights that almost fit in the cache would each be pushed out just before their next use. So a
  // lone tile goes back and forth through them, and starts with those that it read last.
  const bool turns = may_stay_cached(machine, tiling, panels) && planner.is_lone_gemm();
  planner.add_step(label,
                   [step = std::move(step), turns, backwards = false](const Frame& frame) mutable {
                     frame.pool.for_each(step.tasks(), [&](int64_t task, int thread) {
                       step.run_task(frame, task, thread, backwards);
                     });
                     backwards = turns && !backwards;
                   });
}

void add_gemms(Planner& planner, const Group& group, std::vector<Gemm> gemms) {
  if (Gemm& lone = gemms[0]; gemms.size() == 1) {
    return add_gemm(planner, lone.name, lone.rows, lone.weights, {BatchItem()}, lone.to,
                    std::move(lone.scaler));
  }
  const Machine& machine = planner.machine();
  const Tiling& tiling = *gemms[0].rows.tiling;
  int64_t columns = 0;
  for (const Gemm& gemm : gemms) columns += gemm.weights.panels.padded_columns();
  Blocking blocking = choose_blocking(
      machine, tiling, Panels(gemms[0].weights.panels.k(), columns, machine.simd), 1);

  std::vector<GemmStep> steps;
  int64_t room = 0;
  for (Gemm& gemm : gemms) {
    std::vector<BatchItem> batch(1);
    const auto same = std::ranges::find_if(
        steps, [&](const GemmStep& step) { return step.weights.prepares_like(gemm.weights); });
    if (gemm.rows.preparation != nullptr && same != steps.end()) {
      gemm.rows = {same->rows.input, gemm.rows.tiling};
    } else if (gemm.rows.preparation != nullptr) {
      prepare_beforehand(planner, gemm.weights, gemm.rows, batch);
    }
    blocking.k = k_block_size(gemm.weights.panels, std::ssize(tiling.tiles));
    const CacheBlock block = cache_block(machine, gemm.weights, blocking.k);
    room = std::max(room, unpacked_floats(gemm.weights, block));
    steps.push_back({gemm.rows,
                     gemm.weights,
                     std::move(batch),
                     std::move(gemm.to),
                     std::move(gemm.scaler),
                     blocking,
                     block,
                     {}});
  }
  const ThreadScratch scratch = planner.thread_scratch(room);
  for (GemmStep& step : steps) step.scratch = scratch;
  const auto name_of = [&](const Gemm& gemm) {
    return planner.label("{}{}", gemm.weights.kernel->name, gemm.name);
  };
  planner.add_step(name_of(gemms[0]), [steps = std::move(steps)](const Frame& frame) {
    frame.pool.for_each(steps[0].tasks(), [&](int64_t task, int thread) {
      for (const GemmStep& step : steps) step.run_task(frame, task, thread, false);
    });
  });
  for (size_t k = 1; k < gemms.size(); ++k)
    planner.add_sibling(name_of(gemms[k]), group.siblings[k - 1]);
}

Dims batch_offsets(const Layout& operand, SmallDims result) {
  std::copy(operand.shape.end() - 2, operand.shape.end(), result.end() - 2);
  return leading_offsets(operand.expand(result), std::ssize(result) - 2);
}

}  // namespace taper::cpu
