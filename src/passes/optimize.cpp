#include "passes/optimize.h"

#include <array>

#include "passes/patterns.h"
#include "passes/relax_sizes.h"

namespace taper {

Graph optimize(Graph graph) {
  static constexpr std::array kPatterns = {
      simplify_quantized,
      fold_constant,
      simplify_view,
      drop_expands,
      stack_rows,
      simplify_arithmetic,
      simplify_pool,
      merge_pads,
      drop_neutral_pad,
      drop_cropped_pad,
      drop_quantized_composite,
      slice_of_concat,
      last_running_sum,
      drop_index_guard,
      activate_before_view,
      fold_scale_and_shift,
      fold_padding,
      recognize_quantized,
      recognize_activation,
      recognize_rms_norm,
      recognize_centered_norm,
      merge_sums,
      recognize_edge_cases,
      restore_batch_axes,
      recognize_safe_softmax,
      recognize_fully_masked_rows,
      recognize_attention,
      simplify_attention,
  };
  return rewrite(relax_sizes(std::move(graph)), [](Value x, const Uses& uses) -> Rewritten {
    for (const auto pattern : kPatterns) {
      if (const Rewritten better = pattern(x, uses); better && *better != x) return better;
    }
    return std::nullopt;
  });
}

}  // namespace taper
