// Attention, a block of scores at a time, so that the whole matrix of them never exists.
#include <utility>

#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/steps/attention_operands.h"
#include "engines/cpu/steps/int16_attention.h"
#include "engines/cpu/steps/panels.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// A task's queries share each block of keys and values while that is in the cache.
constexpr int64_t kTaskQueries = 256;
/// A block of scores takes 16 KiB, half of a first-level cache.
constexpr int64_t kBlockScores = 4096;

/// Rows that lie a power of two apart share few cache sets, and push each other out. This many
/// queries repay a compact copy of each block, or a rounded one.
constexpr int64_t kLeastGatheringQueries = 96;
/// With a shorter head, the softmax takes most of the time.
constexpr int64_t kLeastRoundedHead = 48;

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

/// A task takes some panels of one group's queries. Those of its heads go in turn, since they see
/// the same keys.
class AttentionStep {
 public:
  AttentionStep(Planner& planner, AttentionOperands operands)
      : in_(std::move(operands)),
        panels_(in_.head_dim() + in_.value_dim() + 2, in_.queries(), planner.machine().simd) {
    const int64_t threads = planner.machine().threads;
    const int64_t group_queries = in_.group_size() * in_.queries();
    const int64_t most_sharing_parts = group_queries / kLeastGatheringQueries;
    const bool rounds =
        planner.allows_fp16() && planner.machine().int16_speed > 1 &&
        most_sharing_parts * in_.groups() >= threads && in_.head_dim() >= kLeastRoundedHead &&
        in_.head_dim() <= kLongestInt16Group &&
        std::max(in_.k.strides()[2], in_.v.strides()[2]) <= INT32_MAX / kLongestInt16Group;
    // Rounding has costs for each block, which larger tasks and blocks repay.
    const int64_t growth = rounds ? 2 : 1;
    parts_ = std::min(std::max(ceil_div(group_queries, growth * kTaskQueries),
                               ceil_div(kTasksPerThread * threads, in_.groups())),
                      rounds ? most_sharing_parts : group_panels());
    block_keys_ = std::min(growth * kBlockScores / panels_.width(0), in_.keys());
    if (rounds) block_keys_ = std::min(block_keys_, kLongestInt16Group);
    const bool is_compact =
        in_.k.strides()[2] == in_.head_dim() && in_.v.strides()[2] == in_.value_dim();
    gathers_ =
        in_.k.dtype != DType::Float32 || (parts_ <= most_sharing_parts && !is_compact && !rounds);
    const int64_t task_panels = ceil_div(group_panels(), parts_);
    scores_ = planner.thread_scratch(block_keys_ * panels_.width(0));
    states_ = planner.thread_scratch(task_panels * panel_floats());
    gathered_ =
        planner.thread_scratch(gathers_ ? block_keys_ * (in_.head_dim() + in_.value_dim()) : 0);
    transposes_mask_ = in_.mask && in_.mask->strides()[2] != 0 && in_.mask->strides()[2] != 1;
    mask_ = planner.thread_scratch(transposes_mask_ ? block_keys_ * panels_.width(0) : 0);
    if (!rounds) return;
    rounding_ = {in_.head_dim(), in_.value_dim(), block_keys_, panels_.width(0), task_panels};
    rounded_ = planner.thread_scratch(Int16Attender::scratch_floats(*rounding_));
  }

  bool rounds() const { return rounding_.has_value(); }

  void operator()(const Frame& frame) const {
    // The last queries go first: under a causal mask they take longest.
    frame.pool.for_each(in_.groups() * parts_, [&](int64_t task, int thread) {
      attend(frame, task / parts_, even_share(group_panels(), parts_, parts_ - 1 - (task % parts_)),
             thread);
    });
  }

 private:
  /// One of a task's panels.
  struct Queries {
    QueryPanel panel;
    int64_t index;  ///< In the task.
    int64_t head;
    Interval rows;
    int64_t width;
  };

  int64_t group_panels() const { return in_.group_size() * panels_.count(); }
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

  void attend(const Frame& frame, int64_t group, Interval part, int thread) const {
    const auto own = [&](ThreadScratch scratch) { return frame.floats(scratch, thread); };
    const auto for_each_panel = [&](const auto& action) {
      float* memory = own(states_);
      for (int64_t k = part.begin; k < part.end; ++k, memory += panel_floats()) {
        const int64_t panel = k / in_.group_size();
        action(Queries{panel_at(panel, memory), k - part.begin,
                       (group * in_.group_size()) + (k % in_.group_size()), panels_.columns(panel),
                       panels_.width(panel)});
      }
    };
    std::optional<Int16Attender> rounded;
    if (rounding_) rounded.emplace(*rounding_, own(rounded_));

    VisibleKeys seen;
    for_each_panel([&](const Queries& queries) {
      const auto& [panel, index, head, rows, width] = queries;
      const Head q = in_.matrix(frame, in_.q, head);
      std::fill(panel.count < width ? panel.queries : panel.sums, panel.running_max, 0.0F);
      std::fill_n(panel.running_max, width, -std::numeric_limits<float>::infinity());
      transpose_floats(panel.queries, width, q.row(rows.begin), q.stride, panel.head_dim,
                       panel.count);
      if (rounded && !rounded->round_queries(index, panel, width, static_cast<float>(in_.op.scale)))
        rounded.reset();
      seen = seen.with(in_.visible_to(frame, head, rows));
    });

    // Keys that no query sees, as most of a new cache is, are never read.
    for (int64_t k = 0, blocks = ceil_div(seen.any.size(), block_keys_); k < blocks; ++k) {
      const Interval share = even_share(seen.any.size(), blocks, k);
      const Interval keys{seen.any.begin + share.begin, seen.any.begin + share.end};
      KeyBlock block = in_.key_block(frame, group, keys);
      block.scores = own(scores_);
      if (gathers_) gather_block(block, in_.head_dim(), in_.value_dim(), own(gathered_));
      const bool is_rounded = rounded && rounded->round_block(block);
      for_each_panel([&](const Queries& queries) {
        const auto& [panel, index, head, rows, width] = queries;
        const VisibleKeys visible = in_.visible_to(frame, head, rows);
        const int64_t end = std::min(keys.end, visible.any.end);
        if (end <= std::max(keys.begin, visible.any.begin)) return;
        block.count = end - keys.begin;
        block.mask = visible.needs_mask({keys.begin, end})
                         ? in_.mask_at(frame, head, rows.begin, keys.begin)
                         : nullptr;
        if (block.mask != nullptr && transposes_mask_) {
          transpose_floats(own(mask_), width, block.mask, in_.mask.value().strides()[2],
                           block.count, panel.count);
          block.mask = own(mask_);
          block.mask_stride = width;
        }
        // Rounded values are multiplied as a whole block.
        is_rounded && 2 * block.count > keys.size() ? rounded->attend(index, panel, width, block)
                                                    : attend_block(panel, block);
      });
    }

    for_each_panel([&](const Queries& queries) {
      const auto& [panel, index, head, rows, width] = queries;
      const Head out = in_.matrix(frame, in_.output, head);
      finish_panel(panel, in_.op.safe);
      transpose_floats(out.row(rows.begin), out.stride, panel.sums, width, panel.count,
                       panel.value_dim);
    });
  }

  AttentionOperands in_;
  Panels panels_;       ///< Of queries. Their rows are those of all of a `QueryPanel`'s arrays.
  int64_t block_keys_;  ///< At most.
  int64_t parts_;       ///< Tasks for each group.
  bool gathers_;
  bool transposes_mask_;
  std::optional<Int16Attender::Sizes> rounding_;
  ThreadScratch scores_;
  ThreadScratch states_;
  ThreadScratch gathered_;
  ThreadScratch mask_;
  ThreadScratch rounded_;
};

}  // namespace

void plan(Planner& planner, const prim::Attention& op, const Group& group) {
  const AttentionOperands in(planner, op, group);
  const std::string name = planner.label("attention {} over {} keys", in.q.shape(), in.keys());
  if (in.queries() <= kFewQueries) return add_decoding_attention(planner, name, in);
  AttentionStep step(planner, in);
  const std::string label = planner.label("{}{}", step.rounds() ? kInt16Kernel.name : "", name);
  planner.add_step(label, std::move(step));
}

}  // namespace taper::cpu
