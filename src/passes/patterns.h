// The patterns that `optimize` applies, and helpers for matching.
#pragma once

#include "passes/rewrite.h"

namespace taper {

// simplify.cpp
Rewritten fold_constant(Value x, const Uses& uses);
Rewritten simplify_view(Value x, const Uses& uses);
Rewritten drop_expands(Value x, const Uses& uses);
Rewritten stack_rows(Value x, const Uses& uses);
Rewritten simplify_arithmetic(Value x, const Uses& uses);
Rewritten simplify_pool(Value x, const Uses& uses);
Rewritten merge_pads(Value x, const Uses& uses);
Rewritten drop_neutral_pad(Value x, const Uses& uses);
Rewritten drop_cropped_pad(Value x, const Uses& uses);
Rewritten drop_quantized_composite(Value x, const Uses& uses);
Rewritten slice_of_concat(Value x, const Uses& uses);
Rewritten last_running_sum(Value x, const Uses& uses);
Rewritten drop_index_guard(Value x, const Uses& uses);
Rewritten activate_before_view(Value x, const Uses& uses);

// fold_into_weights.cpp
Rewritten fold_scale_and_shift(Value x, const Uses& uses);
Rewritten fold_padding(Value x, const Uses& uses);

// recognize_activations.cpp
Rewritten recognize_activation(Value x, const Uses& uses);
Rewritten recognize_rms_norm(Value x, const Uses& uses);

// recognize_sums.cpp
Rewritten recognize_centered_norm(Value x, const Uses& uses);
Rewritten merge_sums(Value x, const Uses& uses);

// edge_cases.cpp
Rewritten recognize_edge_cases(Value x, const Uses& uses);

// recognize_quantized.cpp
Rewritten simplify_quantized(Value x, const Uses& uses);
Rewritten recognize_quantized(Value x, const Uses& uses);

// recognize_attention.cpp
Rewritten restore_batch_axes(Value x, const Uses& uses);
Rewritten recognize_safe_softmax(Value x, const Uses& uses);
Rewritten recognize_fully_masked_rows(Value x, const Uses& uses);
Rewritten recognize_attention(Value x, const Uses& uses);
Rewritten simplify_attention(Value x, const Uses& uses);

/// Whether x was made by this kind of `Unary`, `Binary` or the like.
template <typename P>
bool is_kind(Value x, typename P::Kind kind) {
  return x.as<P>() != nullptr && x.as<P>()->kind == kind;
}

inline bool is(Value x, prim::Unary::Kind kind) { return is_kind<prim::Unary>(x, kind); }
inline bool is(Value x, prim::Binary::Kind kind) { return is_kind<prim::Binary>(x, kind); }

/// If x is `y (kind) number`, and the number does not broadcast y, that number.
inline std::optional<double> number_applied(Value x, prim::Binary::Kind kind) {
  if (!is(x, kind) || x.operand(0).shape() != x.shape()) return std::nullopt;
  return splat_value(x.operand(1));
}

}  // namespace taper
