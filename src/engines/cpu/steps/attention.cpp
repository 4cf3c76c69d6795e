// Attention, a block of scores at a time, so that the whole matrix of them never exists.
#include "base/elements.h"
#include "engines/cpu/steps/product.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// A block of scores of this size takes 100 KiB, and stays in the second-level cache beside its
/// keys and values. Smaller blocks pay more often for each row's maximum and sum.
constexpr int64_t kMaxQueries = 48;
constexpr int64_t kMaxKeys = 512;
/// Up to this many queries do not repay packing the keys and values.
constexpr int64_t kFewQueries = 2;

/// Keeps the rows of scores off each other's cache sets.
constexpr int64_t kRowGap = 16;

/// The tiles of one block of queries, in both products.
struct QueryTiles {
  Tiling scores;
  Tiling values;
};

struct AttentionStep {
  prim::Attention op;
  Place q;
  PackedMatrices keys;
  PackedMatrices values;
  std::optional<Place> mask;
  Place output;
  Place scores;
  int64_t query_blocks;
  int64_t key_blocks;
  int64_t block_queries;
  int64_t score_stride;
  /// For a block of `block_queries`, and for one of a query fewer.
  std::array<QueryTiles, 2> tiles;

  void operator()(const Frame& frame) const {
    const int64_t heads = q.shape()[1];
    frame.pool.for_each(q.shape()[0] * heads * query_blocks, [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      const int64_t head = task / query_blocks;
      attend(frame, head / heads, head % heads,
             even_share(q.shape()[2], query_blocks, task % query_blocks),
             frame.floats(scores) + (thread * block_queries * score_stride));
    });
  }

  void attend(const Frame& frame, int64_t batch, int64_t head, Interval queries,
              float* block) const {
    const auto first_row = [&](const Place& place) {
      return frame.floats(place) + (batch * place.strides()[0]) + (head * place.strides()[1]) +
             (queries.begin * place.strides()[2]);
    };
    const int64_t heads_per_key =
        q.shape()[0] * q.shape()[1] / (keys.place.shape()[0] / keys.panels.floats());
    const int64_t matrix = ((batch * q.shape()[1]) + head) / heads_per_key;
    const float* k = frame.floats(keys.place) + (matrix * keys.panels.floats());
    const float* v = frame.floats(values.place) + (matrix * values.panels.floats());
    float* out = first_row(output);
    const auto out_row = [&](int64_t row) {
      return std::span(out + (row * output.strides()[2]), output.shape()[3]);
    };
    const QueryTiles& tiling = tiles[block_queries - queries.size()];

    std::array<RunningSoftmax, kMaxQueries> states;
    for (int64_t key_block = 0; key_block < key_blocks; ++key_block) {
      const Interval panels = even_share(keys.panels.count(), key_blocks, key_block);
      const Interval seen{keys.panels.columns(panels.begin).begin,
                          keys.panels.columns(panels.end - 1).end};
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        multiply_tiles({.tiles = tiling.scores.tiles,
                        .runs = tiling.scores.runs.data(),
                        .depth = {0, keys.panels.depth()},
                        .columns = keys.panels.width(panel),
                        .input = first_row(q),
                        .panel = k + keys.panels.offset(panel),
                        .output = block + (keys.panels.columns(panel).begin - seen.begin)});
      }
      for (int64_t row = 0; row < queries.size(); ++row) {
        advance_softmax(states[row],
                        {block + (row * score_stride), static_cast<size_t>(seen.size())},
                        static_cast<float>(op.scale),
                        mask ? first_row(*mask) + (row * mask->strides()[2]) + seen.begin : nullptr,
                        out_row(row));
      }
      const Run run{0, static_cast<int32_t>(seen.begin), static_cast<int32_t>(seen.size())};
      for (int64_t panel = 0; panel < values.panels.count(); ++panel) {
        const Interval columns = values.panels.columns(panel);
        multiply_tiles({.tiles = tiling.values.tiles,
                        .runs = &run,
                        .depth = seen,
                        .columns = columns.size(),
                        .input = block,
                        .panel = v + values.panels.offset(panel),
                        .output = out + columns.begin,
                        .accumulates = key_block > 0});
      }
    }
    for (int64_t row = 0; row < queries.size(); ++row) {
      scale_floats(out_row(row), op.safe && states[row].total == 0 ? 0 : 1 / states[row].total);
    }
  }
};

/// The mask, broadcast to the scores, with adjacent keys. Nothing if it is all zeros.
std::optional<Place> place_mask(Planner& planner, NodeId id, const Dims& scores) {
  if (const auto* constant = planner.graph()[id].op.as<prim::Constant>()) {
    if (std::ranges::all_of(widen<double>(constant->tensor), [](double bias) { return bias == 0; }))
      return std::nullopt;
  }
  Place mask = planner.place(id);
  if (mask.shape()[3] != scores[3] || mask.strides()[3] != 1) {
    const Place rows = planner.allocate(
        DType::Float32, {mask.shape()[0], mask.shape()[1], mask.shape()[2], scores[3]},
        identity_order(4));
    planner.copy(rows, mask);
    mask = rows;
  }
  return mask.with(mask.layout.expand(scores));
}

/// Each query reads the keys and values where they lie, which suits a decoding step: packing them
/// would copy the whole cache.
void plan_few_queries(Planner& planner, const prim::Attention& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const auto in_rows = [&](NodeId id) {
    return planner.place(id).strides()[3] == 1 ? planner.place(id) : planner.contiguous(id);
  };
  const Place q = in_rows(operands[0]);
  const Place k = in_rows(operands[1]);
  const Place v = in_rows(operands[2]);
  const int64_t heads = q.shape()[1];
  const int64_t queries = q.shape()[2];
  const int64_t keys = k.shape()[2];
  const std::optional<Place> mask =
      place_mask(planner, operands[3], {q.shape()[0], heads, queries, keys});
  const Place output = planner.result(group.result(), {0, 2, 1, 3});
  const Place scores = planner.allocate_floats(planner.machine().threads * keys);

  const auto attend = [=](const Frame& frame, int64_t index, int thread) {
    const int64_t head = index / queries % heads;
    const auto row_of = [&](const Place& place, int64_t own_head, int64_t row) {
      return frame.floats(place) + (index / queries / heads * place.strides()[0]) +
             (own_head * place.strides()[1]) + (row * place.strides()[2]);
    };
    const int64_t key_head = head / (heads / k.shape()[1]);
    const std::span out(row_of(output, head, index % queries), output.shape()[3]);
    const float total =
        attend_single({.query = std::span(row_of(q, head, index % queries), q.shape()[3]),
                       .keys = row_of(k, key_head, 0),
                       .key_stride = k.strides()[2],
                       .values = row_of(v, key_head, 0),
                       .value_stride = v.strides()[2],
                       .mask = mask ? row_of(*mask, head, index % queries) : nullptr,
                       .scale = static_cast<float>(op.scale),
                       .scores = std::span(frame.floats(scores) + (thread * keys), keys)},
                      out);
    scale_floats(out, op.safe && total == 0 ? 0 : 1 / total);
  };
  planner.add_step(fmt::format("attention {} over {} keys", to_string(q.shape()), keys),
                   [=](const Frame& frame) {
                     frame.for_each_range(q.shape()[0] * heads * queries, keys * q.shape()[3],
                                          [&](Interval range, int thread) {
                                            const FlushSubnormals flush;
                                            for (int64_t row = range.begin; row < range.end; ++row)
                                              attend(frame, row, thread);
                                          });
                   });
}

}  // namespace

void plan(Planner& planner, const prim::Attention& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  if (planner.shape(operands[0])[2] <= kFewQueries) return plan_few_queries(planner, op, group);
  Place q = planner.place(operands[0]);
  if (q.strides()[3] != 1) q = planner.contiguous(operands[0]);
  const Dims shape = q.shape();
  const int64_t key_count = planner.shape(operands[1])[2];
  const PackedMatrices keys = pack_matrices(
      planner, operands[1], 2, [](const Layout& k) { return k.permute({0, 1, 3, 2}); });
  const PackedMatrices values = pack_matrices(planner, operands[2], 2, std::identity{});
  const std::optional<Place> mask =
      place_mask(planner, operands[3], {shape[0], shape[1], shape[2], key_count});
  // Heads lie side by side, as the projection that usually follows wants them.
  const Place output = planner.result(group.result(), {0, 2, 1, 3});

  const Machine& machine = planner.machine();
  const int64_t panel_width = machine.simd.lanes * machine.simd.panel_vectors;
  const int64_t key_blocks = ceil_div(keys.panels.count(), kMaxKeys / panel_width);
  const int64_t score_stride = (ceil_div(keys.panels.count(), key_blocks) * panel_width) + kRowGap;
  const int64_t query_blocks = std::min(
      std::max(ceil_div(shape[2], kMaxQueries), ceil_div(machine.threads, shape[0] * shape[1])),
      shape[2]);
  const int64_t block_queries = ceil_div(shape[2], query_blocks);
  const auto tiles_for = [&](int64_t rows) {
    return QueryTiles{tile_matrix(rows, shape[3], q.strides()[2], score_stride),
                      tile_matrix(rows, key_count, score_stride, output.strides()[2])};
  };
  planner.add_step(
      fmt::format("attention {} over {} keys", to_string(shape), key_count),
      AttentionStep{op,
                    q,
                    keys,
                    values,
                    mask,
                    output,
                    planner.allocate_floats(machine.threads * block_queries * score_stride),
                    query_blocks,
                    key_blocks,
                    block_queries,
                    score_stride,
                    {tiles_for(block_queries), tiles_for(block_queries - 1)}});
}

}  // namespace taper::cpu
