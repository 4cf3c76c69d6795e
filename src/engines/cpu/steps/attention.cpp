// Attention, a block of scores at a time, so that the whole matrix of them never exists.
#include "engines/cpu/kernels/attention.h"

#include <utility>

#include "base/elements.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/int16_attention.h"
#include "engines/cpu/steps/panels.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// Up to this many queries would leave most lanes of a vector idle.
constexpr int64_t kFewQueries = 2;
/// A task's queries share each block of keys and values while that is in the cache.
constexpr int64_t kTaskQueries = 256;
/// A block of scores takes 16 KiB, half of a first-level cache.
constexpr int64_t kBlockScores = 4096;

/// Rows that lie a power of two apart share few cache sets, and push each other out. This many
/// queries repay a compact copy of each block, or a rounded one.
constexpr int64_t kLeastGatheringQueries = 96;
/// With a shorter head, the softmax takes most of the time.
constexpr int64_t kLeastRoundedHead = 48;

/// One head's matrix, in a tensor [batch, heads, rows, columns].
struct Head {
  float* data;
  int64_t stride;

  float* row(int64_t index) const { return data + (index * stride); }
};

struct AttentionOperands {
  prim::Attention op;
  Place q;
  Place k;
  Place v;
  std::optional<Place> mask;
  Place output;

  int64_t heads() const { return q.shape()[0] * q.shape()[1]; }
  int64_t queries() const { return q.shape()[2]; }
  int64_t head_dim() const { return q.shape()[3]; }
  int64_t keys() const { return k.shape()[2]; }
  int64_t value_dim() const { return v.shape()[3]; }

  /// Where a head begins. `index` counts the query heads of the whole batch.
  std::byte* start(const Frame& frame, const Place& place, int64_t index) const {
    const int64_t own = index % q.shape()[1] / (q.shape()[1] / place.shape()[1]);
    return frame.bytes(place) +
           (((index / q.shape()[1] * place.strides()[0]) + (own * place.strides()[1])) *
            element_size(place.dtype));
  }
  Head head(const Frame& frame, const Place& place, int64_t index) const {
    return {reinterpret_cast<float*>(start(frame, place, index)), place.strides()[2]};
  }

  /// All of a head's keys, as the first query sees them.
  KeyBlock all_keys(const Frame& frame, int64_t index, float* scores) const {
    return {.count = keys(),
            .dtype = k.dtype,
            .keys = start(frame, k, index),
            .key_stride = k.strides()[2],
            .values = start(frame, v, index),
            .value_stride = v.strides()[2],
            .scale = static_cast<float>(op.scale),
            .mask = mask ? head(frame, *mask, index).data : nullptr,
            .mask_stride = mask ? mask->strides()[3] : 0,
            .mask_varies = mask && mask->strides()[2] != 0,
            .scores = scores};
  }
};

const void* row_at(const void* rows, DType dtype, int64_t offset) {
  return static_cast<const std::byte*>(rows) + (offset * element_size(dtype));
}

/// Copies a block's keys and values so that they lie side by side, as floats.
void gather_block(KeyBlock& block, int64_t head_dim, int64_t value_dim, float* to) {
  const auto gather = [&](const void*& rows, int64_t& stride, int64_t length) {
    const int64_t at_once = stride == length ? block.count : 1;
    for (int64_t row = 0; row < block.count; row += at_once) {
      const void* from = row_at(rows, block.dtype, row * stride);
      const std::span run(to + (row * length), at_once * length);
      if (block.dtype == DType::Float32) {
        std::copy_n(static_cast<const float*>(from), run.size(), run.data());
      } else {
        widen_run(block.dtype, from, run);
      }
    }
    rows = std::exchange(to, to + (block.count * length));
    stride = length;
  };
  gather(block.keys, block.key_stride, head_dim);
  gather(block.values, block.value_stride, value_dim);
  block.dtype = DType::Float32;
}

class AttentionStep {
 public:
  AttentionStep(Planner& planner, AttentionOperands operands)
      : in_(std::move(operands)),
        panels_(in_.head_dim() + in_.value_dim() + 2, in_.queries(), planner.machine().simd) {
    const int64_t threads = planner.machine().threads;
    const int64_t most_sharing_parts = in_.queries() / kLeastGatheringQueries;
    const bool rounds =
        planner.allows_fp16() && planner.machine().int16_speed > 1 &&
        most_sharing_parts * in_.heads() >= threads && in_.head_dim() >= kLeastRoundedHead &&
        in_.head_dim() <= kLongestInt16Group &&
        std::max(in_.k.strides()[2], in_.v.strides()[2]) <= INT32_MAX / kLongestInt16Group;
    // Rounding has costs for each block, which larger tasks and blocks repay.
    const int64_t growth = rounds ? 2 : 1;
    parts_ = std::min(std::max(ceil_div(in_.queries(), growth * kTaskQueries),
                               ceil_div(kTasksPerThread * threads, in_.heads())),
                      rounds ? most_sharing_parts : panels_.count());
    key_blocks_ = std::max(ceil_div(in_.keys() * panels_.width(0), growth * kBlockScores),
                           rounds ? ceil_div(in_.keys(), kLongestInt16Group) : 1);
    const bool is_compact =
        in_.k.strides()[2] == in_.head_dim() && in_.v.strides()[2] == in_.value_dim();
    gathers_ =
        in_.k.dtype != DType::Float32 || (parts_ <= most_sharing_parts && !is_compact && !rounds);
    const int64_t block_keys = ceil_div(in_.keys(), key_blocks_);
    scores_ = planner.thread_scratch(block_keys * panels_.width(0));
    states_ = planner.thread_scratch(ceil_div(panels_.count(), parts_) * panel_floats());
    gathered_ =
        planner.thread_scratch(gathers_ ? block_keys * (in_.head_dim() + in_.value_dim()) : 0);
    if (!rounds) return;
    rounding_ = {in_.head_dim(), in_.value_dim(), block_keys, panels_.width(0),
                 ceil_div(panels_.count(), parts_)};
    rounded_ = planner.thread_scratch(Int16Attender::scratch_floats(*rounding_));
  }

  bool rounds() const { return rounding_.has_value(); }

  void operator()(const Frame& frame) const {
    frame.pool.for_each(in_.heads() * parts_, [&](int64_t task, int thread) {
      attend(frame, task / parts_, even_share(panels_.count(), parts_, task % parts_), thread);
    });
  }

 private:
  int64_t panel_floats() const { return panels_.k() * panels_.width(0); }

  QueryPanel panel_at(int64_t panel, float* memory) const {
    const int64_t width = panels_.width(panel);
    float* sums = memory + (in_.head_dim() * width);
    float* denominators = sums + (in_.value_dim() * width);
    return {.count = panels_.columns(panel).size(),
            .head_dim = in_.head_dim(),
            .value_dim = in_.value_dim(),
            .queries = memory,
            .sums = sums,
            .running_max = denominators + width,
            .denominators = denominators};
  }

  void attend(const Frame& frame, int64_t head, Interval part, int thread) const {
    const auto own = [&](ThreadScratch scratch) { return frame.floats(scratch, thread); };
    const auto for_each_panel = [&](const auto& action) {
      float* memory = own(states_);
      for (int64_t k = part.begin; k < part.end; ++k, memory += panel_floats())
        action(panel_at(k, memory), k - part.begin, panels_.columns(k).begin, panels_.width(k));
    };
    std::optional<Int16Attender> rounded;
    if (rounding_) rounded.emplace(*rounding_, own(rounded_));

    const Head q = in_.head(frame, in_.q, head);
    for_each_panel([&](const QueryPanel& panel, int64_t index, int64_t first, int64_t width) {
      std::fill(panel.count < width ? panel.queries : panel.sums, panel.running_max, 0.0F);
      std::fill_n(panel.running_max, width, -std::numeric_limits<float>::infinity());
      transpose_floats(panel.queries, width, q.row(first), q.stride, panel.head_dim, panel.count);
      if (rounded && !rounded->round_queries(index, panel, width, static_cast<float>(in_.op.scale)))
        rounded.reset();
    });

    const KeyBlock all = in_.all_keys(frame, head, own(scores_));
    for (int64_t k = 0; k < key_blocks_; ++k) {
      const Interval keys = even_share(all.count, key_blocks_, k);
      KeyBlock block = all;
      block.keys = row_at(all.keys, all.dtype, keys.begin * all.key_stride);
      block.values = row_at(all.values, all.dtype, keys.begin * all.value_stride);
      // A block that no query sees, as most of a new cache is, is never read.
      bool is_ready = false;
      bool is_rounded = false;
      for_each_panel([&](const QueryPanel& panel, int64_t index, int64_t first, int64_t width) {
        if (all.mask != nullptr)
          block.mask = all.mask + (keys.begin * all.mask_stride) + (all.mask_varies ? first : 0);
        block.count = keys.size();
        const int64_t visible = count_visible(panel, block);
        if (visible == 0) return;
        if (!std::exchange(is_ready, true)) {
          if (gathers_) gather_block(block, in_.head_dim(), in_.value_dim(), own(gathered_));
          is_rounded = rounded && rounded->round_block(block);
        }
        block.count = visible;
        is_rounded ? rounded->attend(index, panel, width, block) : attend_block(panel, block);
      });
    }

    const Head out = in_.head(frame, in_.output, head);
    for_each_panel([&](const QueryPanel& panel, int64_t /*index*/, int64_t first, int64_t width) {
      finish_panel(panel, in_.op.safe);
      transpose_floats(out.row(first), out.stride, panel.sums, width, panel.count, panel.value_dim);
    });
  }

  AttentionOperands in_;
  Panels panels_;  ///< Of queries. Their rows are those of all of a `QueryPanel`'s arrays.
  int64_t key_blocks_;
  int64_t parts_;  ///< Tasks for each head.
  bool gathers_;
  std::optional<Int16Attender::Sizes> rounding_;
  ThreadScratch scores_;
  ThreadScratch states_;
  ThreadScratch gathered_;
  ThreadScratch rounded_;
};

auto query_by_query(Planner& planner, const AttentionOperands& in) {
  const ThreadScratch scores = planner.thread_scratch(in.keys());
  return [=](const Frame& frame) {
    frame.for_each_range(
        in.heads() * in.queries(), in.keys() * in.head_dim(), [&](Interval range, int thread) {
          for (int64_t row = range.begin; row < range.end; ++row) {
            const int64_t head = row / in.queries();
            const int64_t query = row % in.queries();
            KeyBlock keys = in.all_keys(frame, head, frame.floats(scores, thread));
            if (in.mask) keys.mask += query * in.mask->strides()[2];
            attend_single(std::span(in.head(frame, in.q, head).row(query), in.head_dim()), keys,
                          in.op.safe,
                          std::span(in.head(frame, in.output, head).row(query), in.value_dim()));
          }
        });
  };
}

/// The mask, broadcast to the scores. Nothing if it is all zeros.
std::optional<Place> place_mask(Planner& planner, NodeId id, const SmallDims& scores) {
  const auto is_zeros = [&] {
    const auto* constant = planner.graph()[id].op.as<prim::Constant>();
    return constant != nullptr && std::ranges::all_of(widen<double>(constant->tensor),
                                                      [](double bias) { return bias == 0; });
  };
  if (planner.cached(id, {"is zeros"}, is_zeros)) return std::nullopt;
  // A panel of queries loads its entries as vectors. A constant is kept only in that order.
  const bool transposes =
      scores[2] > kFewQueries && planner.shape(id)[2] > 1 &&
      (planner.graph()[id].is_constant ||
       (planner.place(id).strides()[2] != 0 && planner.place(id).strides()[2] != 1));
  const Place mask = transposes ? planner.dense(id, {0, 1, 3, 2}) : planner.place(id);
  return mask.with(mask.layout.expand(scores));
}

}  // namespace

void plan(Planner& planner, const prim::Attention& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(operands[0]);
  const int64_t keys = planner.shape(operands[1])[2];
  const auto stored = [&](NodeId id) {
    return planner.in_rows(group.feeder ? planner.graph()[id].operands[0] : id);
  };
  const AttentionOperands in{
      op, planner.in_rows(operands[0]), stored(operands[1]), stored(operands[2]),
      place_mask(planner, operands[3], {shape[0], shape[1], shape[2], keys}),
      // Heads lie side by side, as the projection that usually follows wants them.
      planner.result(group.result(), {0, 2, 1, 3})};
  const std::string name = planner.label("attention {} over {} keys", shape, keys);
  if (in.queries() <= kFewQueries) return planner.add_step(name, query_by_query(planner, in));
  AttentionStep step(planner, in);
  const std::string label = planner.label("{}{}", step.rounds() ? kInt16Kernel.name : "", name);
  planner.add_step(label, std::move(step));
}

}  // namespace taper::cpu
