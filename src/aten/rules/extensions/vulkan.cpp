// The operators that ExecuTorch's Vulkan backend defines, with the meaning that they have in
// Python.
#include <cmath>

#include "aten/complex.h"
#include "aten/rules/extensions/families.h"
#include "aten/rules/layer/convolution.h"

namespace taper::aten {
namespace {

using layer::MaybeValue;
using layer::pick;
using std::optional;

Value convolve_and_clamp(Value x, Value weight, MaybeValue bias, const Dims& stride,
                         const Dims& padding, const Dims& dilation, bool transposed,
                         const Dims& output_padding, int64_t groups, optional<double> low,
                         optional<double> high) {
  // ExecuTorch writes the largest double where a ReLU has no bound.
  const auto bound = [](optional<double> given, double none) {
    return given && std::abs(*given) != std::numeric_limits<double>::max() ? *given : none;
  };
  const double highest = bound(high, kInfinity);
  return clamp(layer::convolution(x, weight, bias, stride, padding, dilation, transposed,
                                  output_padding, groups),
               std::min(bound(low, -kInfinity), highest), highest);
}

/// On [batch, head, position, channel].
Value attend_with_mask(Value q, Value k, Value v, MaybeValue mask, optional<double> scale) {
  const prim::Attention op{scale ? *scale : 1 / std::sqrt(static_cast<double>(q.size(-1).value())),
                           false};
  const Value bias = cast(mask.value_or(scalar(q, 0)), q.dtype());
  const Value result =
      q.builder().add(op, {with_rank(q, 4), with_rank(k, 4), with_rank(v, 4), with_rank(bias, 4)});
  return q.rank() == 4 ? result : flatten(result, 0, 4 - q.rank());
}

Value as_pairs(Value x) { return unflatten(x, -1, {floor_div(x.size(-1), 2), 2}); }

/// Turns each pair of neighboring channels by an angle.
Value rotate_pairs(Value x, Value cosine, Value sine) {
  const Value real = cast(pick(as_pairs(x), -1, 0), cosine.dtype());
  const Value imaginary = cast(pick(as_pairs(x), -1, 1), cosine.dtype());
  const Value turned =
      Parts{(real * cosine) - (imaginary * sine), (real * sine) + (imaginary * cosine)}.pairs();
  return cast(reshape(turned, x.shape()), x.dtype());
}

/// Pairs each of the leading channels with the one that is half as many further on.
Value rotate_halves(Value x, Value cosine, Value sine) {
  const Size& width = cosine.size(-1);
  const Size half = floor_div(width, 2);
  const Value leading = cast(slice(x, -1, 0, width), cosine.dtype());
  const Value partners =
      concat({-slice(leading, -1, half, width - half), slice(leading, -1, 0, half)}, -1);
  const Value turned = cast((leading * cosine) + (partners * sine), x.dtype());
  if (width == x.size(-1)) return turned;
  return concat({turned, slice(x, -1, width, x.size(-1) - width)}, -1);
}

Value at_least_float32(Value x) { return cast(x, promote_types(x.dtype(), DType::Float32)); }

/// On [batch, position, head, channel]. The tables may have an axis for the heads.
Values rotary_embedding(Value q, Value k, Value cosines, Value sines) {
  const auto angles = [](Value table) {
    return at_least_float32(table.rank() == 2 ? unsqueeze(table, 1) : table);
  };
  return {rotate_pairs(q, angles(cosines), angles(sines)),
          rotate_pairs(k, angles(cosines), angles(sines))};
}

/// The same, as Hugging Face's models do it, with tables for all positions.
Values rotary_embedding_of_halves(Value q, Value k, Value cosines, Value sines,
                                  const optional<Size>& first_position) {
  const Size start = first_position.value_or(0);
  const auto angles = [&](Value table) {
    Builder& builder = table.builder();
    const Value rows =
        start.is_fixed() && start.value() >= 0
            ? slice(table, 0, start, min(q.size(1), table.size(0) - start))
            : gather(table, 0, {iota(builder, q.size(1)) + integer(builder, start)}, true);
    return at_least_float32(unsqueeze(rows, 1));
  };
  return {rotate_halves(q, angles(cosines), angles(sines)),
          rotate_halves(k, angles(cosines), angles(sines))};
}

/// On [batch, position, channel], with a table of pairs of cosine and sine.
Value interleaved_rotary_embedding(Value x, Value table) {
  table = as_pairs(reshape(table, {x.size(1), x.size(2)}));
  return rotate_pairs(x, pick(table, -1, 0), pick(table, -1, 1));
}

/// The (x, y) in an image of each cell of a feature map.
Value grid_priors(Value features, int64_t stride, double offset) {
  const auto centers = [&](int64_t axis) {
    const Value cells = cast(iota(features.builder(), features.size(axis)), DType::Float32);
    return (cells + offset) * static_cast<double>(stride);
  };
  const Values grid = broadcast({centers(-1), unsqueeze(centers(-2), 1)});
  return flatten(Parts{grid[0], grid[1]}.pairs(), 0, 1);
}

/// The loss, and its gradient with respect to the logits. Rows with a negative label are ignored.
Values cross_entropy(Value logits, Value labels, double valid_rows) {
  labels = unsqueeze(cast(labels, DType::Int64), -1);
  const Value is_valid = ~(labels < 0);
  const Value logarithms = softmax(prim::Softmax::Log, logits, -1);
  const Value losses = -take_along(logarithms, 1, layer::only_where(is_valid, labels));
  const Value wanted = cast(equal(iota(logits.builder(), logits.size(1)), labels), logits.dtype());
  return {reshape(sum(layer::only_where(is_valid, losses / valid_rows), {0}), {}),
          layer::only_where(is_valid, (exp(logarithms) - wanted) / valid_rows)};
}

Values adamw_step(Value weight, Value momentum, Value variance, Value gradient, double rate,
                  double beta1, double beta2, double epsilon, double decay, double correction1,
                  double correction2) {
  momentum = (momentum * beta1) + (gradient * (1 - beta1));
  variance = (variance * beta2) + (gradient * gradient * (1 - beta2));
  const Value step = momentum / correction1 / (sqrt(variance / correction2) + epsilon);
  return {momentum, variance, (weight * (1 - (rate * decay))) - (step * rate), momentum, variance};
}

}  // namespace

void add_vulkan_rules(Rules& moving, Rules& arithmetic) {
  moving.add("et_vk::prepack", [](Value x) { return x; });
  moving.add("et_vk::select_as_symint", [](Value x, int64_t axis, int64_t index) {
    return reshape(pick(x, axis, index < 0 ? x.size(axis) + index : index), {});
  });
  moving.add("et_vk::grid_priors", grid_priors);

  arithmetic.add("et_vk::conv_with_clamp", convolve_and_clamp);
  arithmetic.add("et_vk::sdpa", attend_with_mask);
  arithmetic.add("et_vk::swiglu",
                 [](Value gate, Value up) { return unary(prim::Unary::Silu, gate) * up; });
  arithmetic.add("et_vk::rms_norm", [](Value x, Value weight, double epsilon) {
    // ExecuTorch finds it by a pattern, in which the weight may be any factor.
    return layer::normalize(x, false, epsilon) * cast(weight, x.dtype());
  });
  arithmetic.add("et_vk::apply_rotary_emb", rotary_embedding);
  arithmetic.add("et_vk::apply_rotary_emb_hf", rotary_embedding_of_halves);
  arithmetic.add("et_vk::apply_rotary_emb_interleaved", interleaved_rotary_embedding);

  arithmetic.add("et_vk::fused_ce", cross_entropy);
  arithmetic.add("et_vk::adamw_step", adamw_step);
  arithmetic.add("et_vk::linear_dW", [](Value gradient, Value x) {
    const auto rows = [](Value of) { return flatten(unsqueeze(of, 0), 0, -2); };
    return matmul(transpose(rows(gradient), 0, 1), rows(x));
  });
}

}  // namespace taper::aten
