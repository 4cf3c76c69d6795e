// Attention for a few queries, which waits for memory. Each key and value is read once for all the
// heads of its group, and threads split the keys if the groups are too few for them.
#include <numeric>

#include "engines/cpu/steps/attention_operands.h"

namespace taper::cpu {
namespace {

/// With fewer keys, a split costs more to hand to another core than to compute.
constexpr int64_t kFewestSplitKeys = 48;

class DecodingAttention {
 public:
  DecodingAttention(Planner& planner, AttentionOperands operands)
      : in_(std::move(operands)),
        rows_(in_.group_size() * in_.queries()),
        most_splits_(count_splits(planner.machine().threads)),
        partial_(planner.allocate_floats(in_.groups() * most_splits_ * split_floats())) {}

  void operator()(const Frame& frame) const {
    // Where groups are many, the first few stand for all.
    int64_t keys = 0;
    for (int64_t group = 0; group < std::min(in_.groups(), kTasksPerThread * frame.pool.size());
         ++group)
      keys = std::max(keys, visible_to(frame, group).any.size());
    const int64_t splits = std::clamp<int64_t>(keys / kFewestSplitKeys, 1, most_splits_);
    frame.for_each_range(in_.groups() * splits,
                         (1 + (keys / splits)) * in_.queries() * in_.head_dim(),
                         [&](Interval tasks, int /*thread*/) {
                           for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                             attend(frame, task / splits, splits, task % splits);
                             if (splits == 1) merge(frame, task, 1);
                           }
                         });
    for (int64_t group = 0; splits > 1 && group < in_.groups(); ++group)
      merge(frame, group, splits);
  }

 private:
  /// So many that each thread gets the same number of them.
  int64_t count_splits(int64_t threads) const {
    return in_.groups() >= kTasksPerThread * threads ? 1
                                                     : threads / std::gcd(threads, in_.groups());
  }
  int64_t row_floats() const { return kSoftmaxFloats + in_.value_dim(); }
  int64_t split_floats() const { return round_up(rows_ * row_floats(), kLineFloats); }
  int64_t head_of(int64_t group, int64_t row) const {
    return (group * in_.group_size()) + (row / in_.queries());
  }
  float* softmax_of(const Frame& frame, int64_t group, int64_t split, int64_t row) const {
    return frame.floats(partial_) + (((group * most_splits_) + split) * split_floats()) +
           (row * row_floats());
  }

  VisibleKeys visible_to(const Frame& frame, int64_t group) const {
    VisibleKeys all = in_.visible_to(frame, head_of(group, 0), {0, in_.queries()});
    for (int64_t row = in_.queries(); row < rows_; row += in_.queries())
      all = all.with(in_.visible_to(frame, head_of(group, row), {0, in_.queries()}));
    return all;
  }

  void attend(const Frame& frame, int64_t group, int64_t splits, int64_t split) const {
    for (int64_t row = 0; row < rows_; ++row) {
      float* const softmax = softmax_of(frame, group, split, row);
      std::fill_n(softmax, row_floats(), 0.0F);
      softmax[0] = -std::numeric_limits<float>::infinity();
    }
    const VisibleKeys visible = visible_to(frame, group);
    const Interval share = even_share(visible.any.size(), splits, split);
    const int64_t end = visible.any.begin + share.end;
    const int64_t tiles = ceil_div(rows_, kSingleQueries);
    for (int64_t key = visible.any.begin + share.begin; key < end; key += kSingleQueryKeys) {
      const Interval keys{key, std::min(key + kSingleQueryKeys, end)};
      const KeyBlock block = in_.key_block(frame, group, keys);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const Interval rows = even_share(rows_, tiles, tile);
        std::array<SingleQuery, kSingleQueries> queries{};
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          const int64_t head = head_of(group, row);
          const int64_t query = row % in_.queries();
          queries[row - rows.begin] = {
              in_.matrix(frame, in_.q, head).row(query),
              visible.needs_mask(keys) ? in_.mask_at(frame, head, query, key) : nullptr,
              softmax_of(frame, group, split, row)};
        }
        attend_singles(std::span(queries).first(rows.size()), in_.head_dim(), in_.value_dim(),
                       block);
      }
    }
  }

  void merge(const Frame& frame, int64_t group, int64_t splits) const {
    for (int64_t row = 0; row < rows_; ++row) {
      float* const out =
          in_.matrix(frame, in_.output, head_of(group, row)).row(row % in_.queries());
      merge_softmaxes(softmax_of(frame, group, 0, row), splits, split_floats(), in_.op.safe,
                      std::span(out, in_.value_dim()));
    }
  }

  AttentionOperands in_;
  int64_t rows_;  ///< The queries of all of a group's heads.
  int64_t most_splits_;
  Place partial_;  ///< For each group, split and row: a `SingleQuery::softmax`.
};

}  // namespace

void add_decoding_attention(Planner& planner, const std::string& name,
                            const AttentionOperands& in) {
  planner.add_step(name, DecodingAttention(planner, in));
}

}  // namespace taper::cpu
