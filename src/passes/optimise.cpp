#include "passes/optimise.h"

#include <array>

#include "passes/patterns.h"
#include "passes/relax_sizes.h"

namespace taper {

Graph optimise(Graph graph) {
  static constexpr std::array kPatterns = {
      simplify_quantised,
      fold_constant,
      simplify_view,
      drop_expands,
      stack_rows,
      simplify_arithmetic,
      simplify_pool,
      merge_pads,
      drop_neutral_pad,
      drop_cropped_pad,
      drop_index_guard,
      activate_before_view,
      fold_affine,
      fold_padding,
      recognise_quantised,
      recognise_activation,
      recognise_rms_norm,
      recognise_centred_norm,
      merge_sums,
      recognise_edge_cases,
      restore_batch_axes,
      recognise_safe_softmax,
      recognise_closed_rows,
      recognise_attention,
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
