// Attention, and the fused transformer layers.
#include <cmath>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {
namespace {

using prim::Softmax;
using std::optional;

double scale_for(Value q, optional<double> given) {
  return given ? *given : 1 / std::sqrt(static_cast<double>(q.size(-1).value()));
}

/// What is added to the scores. A bool mask is true where a key counts.
Value score_bias(Value q, Value k, MaybeValue mask, bool causal) {
  const Value hidden = scalar(q, -kInfinity);
  Value bias = mask.value_or(scalar(q, 0));
  bias = bias.dtype() == DType::Bool ? select(bias, scalar(q, 0), hidden) : cast(bias, q.dtype());
  if (!causal) return bias;
  Builder& builder = q.builder();
  return select(iota(builder, k.size(-2)) <= unsqueeze(iota(builder, q.size(-2)), 1), bias, hidden);
}

/// The scores themselves, for the operators that return more than the result.
Value scores(Value q, Value k, Value bias, double scale) {
  if (q.rank() > 2 && k.rank() > 2 && k.size(-3) != 1 && q.size(-3) != 1)
    k = repeat_each(k, -3, floor_div(q.size(-3), k.size(-3)));
  return (matmul(q, transpose(k, -2, -1)) * scale) + bias;
}

Value attend(Value q, Value k, Value v, Value bias, const prim::Attention& op) {
  // The axes before the heads broadcast, and become one. A single query head broadcasts too.
  for (const Value other : {k, v}) {
    q = with_rank(q, other.rank());
    Shape wide = q.shape();
    for (int64_t axis = 3; axis <= other.rank(); ++axis) {
      if (q.size(-axis) == 1) wide.end()[-axis] = other.size(-axis);
    }
    q = expand(q, wide);
  }
  const Shape outer = with_rank(q, 4).shape();
  const auto rank_four = [&](Value x) {
    x = with_rank(x, std::ssize(outer));
    Shape shape = x.shape();
    std::copy(outer.begin(), outer.end() - 3, shape.begin());
    return flatten(expand(x, shape), 0, -4);
  };
  Shape shape = q.shape();
  shape.back() = v.size(-1);
  const Values operands = {rank_four(q), rank_four(k), rank_four(v), rank_four(bias)};
  return reshape(q.builder().add(op, operands), shape);
}

Value attention(Value q, Value k, Value v, MaybeValue mask, double dropout, bool causal,
                optional<double> scale, bool /*enable_gqa*/) {
  if (dropout > 0) refuse_training("has dropout");
  if (!scale && !q.size(-1).is_fixed()) {
    q = q * rsqrt(size_like(q, q.size(-1)));
    scale = 1;
  }
  return attend(q, k, v, score_bias(q, k, mask, causal), {scale_for(q, scale), true});
}

/// Also gives the logarithm of each softmax's denominator, or 0 for a row that is wholly masked.
Values flash_attention(Value q, Value k, Value v, double dropout, bool causal, MaybeValue mask,
                       optional<double> scale) {
  const Value all = scores(q, k, score_bias(q, k, mask, causal), scale_for(q, scale));
  const Value top = reduce(prim::Reduce::Max, all, {-1});
  const Value totals = select(equal(top, scalar(top, -kInfinity)), scalar(top, 0),
                              top + log(sum(exp(all - top), {-1})));
  return {attention(q, k, v, mask, dropout, causal, scale, true),
          cast(squeeze(totals, {-1}), promote_types(q.dtype(), DType::Float32))};
}

/// Also gives the weights. This form adds its mask to the scores even if that is a bool.
Values attention_and_weights(Value q, Value k, Value v, MaybeValue mask, double dropout,
                             bool causal, MaybeValue /*dropout_mask*/, optional<double> scale,
                             bool enable_gqa) {
  if (mask) mask = cast(*mask, q.dtype());
  const Value all = scores(q, k, score_bias(q, k, mask, causal), scale_for(q, scale));
  return {attention(q, k, v, mask, dropout, causal, scale, enable_gqa),
          softmax(Softmax::Safe, all, -1)};
}

/// The mask of a fused layer is nonzero where a key is hidden. Type 1 has a row for each batch
/// entry, and the others broadcast.
Value fused_bias(Value like, MaybeValue mask, optional<int64_t> type) {
  if (!mask) return scalar(like, 0);
  Value hidden = cast(*mask, DType::Bool);
  if (type == 1 && hidden.rank() == 2) hidden = unsqueeze(unsqueeze(hidden, 1), 1);
  return only_where(hidden, scalar(like, -kInfinity));
}

Values multi_head_attention(Value q, Value k, Value v, const Size& width, const Size& heads,
                            Value in_weight, Value in_bias, Value out_weight, Value out_bias,
                            MaybeValue mask, bool need_weights, bool average_weights,
                            optional<int64_t> mask_type) {
  const auto project = [&](Value x, int64_t part) {
    x = linear(x, slice(in_weight, 0, width * part, width), slice(in_bias, 0, width * part, width));
    return transpose(unflatten(x, -1, {heads, floor_div(width, heads)}), 1, 2);
  };
  q = project(q, 0);
  k = project(k, 1);
  v = project(v, 2);
  const Value bias = fused_bias(q, mask, mask_type);
  const prim::Attention op{scale_for(q, {}), false};
  const Value mixed = flatten(transpose(attend(q, k, v, bias, op), 1, 2), 2, 3);
  Value weights = softmax(Softmax::Plain, scores(q, k, bias, op.scale), -1);
  if (average_weights) weights = squeeze(mean(weights, {1}), {1});
  return {linear(mixed, out_weight, out_bias), need_weights ? weights : full(q, {0}, 0)};
}

Value encoder_layer(Value x, const Size& width, const Size& heads, Value in_weight, Value in_bias,
                    Value out_weight, Value out_bias, bool use_gelu, bool norm_first,
                    double epsilon, Value first_scale, Value first_shift, Value second_scale,
                    Value second_shift, Value up_weight, Value up_bias, Value down_weight,
                    Value down_bias, MaybeValue mask, optional<int64_t> mask_type) {
  const auto residual = [&](Value scale, Value shift, const auto& block) {
    return norm_first ? x + block(normalize(x, true, epsilon, scale, shift))
                      : normalize(x + block(x), true, epsilon, scale, shift);
  };
  x = residual(first_scale, first_shift, [&](Value y) {
    return multi_head_attention(y, y, y, width, heads, in_weight, in_bias, out_weight, out_bias,
                                mask, false, false, mask_type)[0];
  });
  return residual(second_scale, second_shift, [&](Value y) {
    y = linear(y, up_weight, up_bias);
    return linear(use_gelu ? unary(prim::Unary::Gelu, y) : relu(y), down_weight, down_bias);
  });
}

}  // namespace

void add_attention_rules(Rules& rules) {
  rules.add("scaled_dot_product_attention", attention);
  rules.add("_scaled_dot_product_flash_attention_for_cpu", flash_attention);
  rules.add("_scaled_dot_product_attention_math", attention_and_weights);
  rules.add("_native_multi_head_attention", multi_head_attention);
  rules.add("_transformer_encoder_layer_fwd", encoder_layer);
  rules.add("_masked_softmax",
            [](Value x, Value mask, optional<int64_t> dim, optional<int64_t> mask_type) {
              const Value bias = fused_bias(x, mask, x.rank() == 4 ? mask_type : std::nullopt);
              return softmax(Softmax::Plain, select(bias < 0, bias, x), dim.value_or(-1));
            });
}

}  // namespace taper::aten::layer
