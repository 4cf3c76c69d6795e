// ExecuTorch's operators for language models. Attention and caches are [batch, position, head,
// channel]. The start position is data and never a size, so each decoding step has the same shapes.
#include <cmath>

#include "aten/rules/extensions/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/elements.h"
#include "graph/control.h"
#include "graph/quant_params.h"

namespace taper::aten {
namespace {

using layer::MaybeValue;
using std::optional;

Value positions_from(Value start, const Size& count) {
  return iota(start.builder(), count) + cast(start, DType::Int64);
}

Value write_cache(Value cache, Value rows, Value start) {
  return layer::put(cache, 1, {positions_from(start, rows.size(1))}, rows);
}

/// The cache operators must return a tensor, which nothing reads.
Values with_placeholder(Value cache) { return {cache, full(cache, {1}, 0)}; }

Value attend(Value q, Value k, Value v, Value start, MaybeValue mask, double dropout, bool causal,
             optional<double> scale) {
  if (dropout > 0) layer::refuse_training("has dropout");
  require(!mask || !causal, "it takes a mask or is causal, but not both");
  const DType wide = promote_types(q.dtype(), DType::Float32);
  const auto heads_first = [&](Value x) { return transpose(cast(x, wide), 1, 2); };
  Value bias = cast(mask.value_or(scalar(q, 0)), wide);
  if (!mask) {
    // Even if it is not causal, it sees no keys beyond the last query.
    Builder& builder = q.builder();
    const Value last = cast(start, DType::Int64) + integer(builder, q.size(1) - 1);
    check(last < integer(builder, k.size(1)), "the position is beyond the end of the cache");
    const Value newest = causal ? unsqueeze(positions_from(start, q.size(1)), 1) : last;
    bias = select(iota(builder, k.size(1)) <= newest, bias, scalar(bias, -kInfinity));
  }
  const prim::Attention op{scale ? *scale : 1 / std::sqrt(static_cast<double>(q.size(3).value())),
                           true};
  const Value result =
      q.builder().add(op, {heads_first(q), heads_first(k), heads_first(v), with_rank(bias, 4)});
  return cast(transpose(result, 1, 2), q.dtype());
}

Values attend_with_caches(Value q, Value k, Value v, Value keys, Value values, Value start,
                          Value /*length*/, MaybeValue mask, double dropout, bool causal,
                          optional<double> scale) {
  keys = write_cache(keys, k, start);
  values = write_cache(values, v, start);
  return {keys, values, attend(q, keys, values, start, mask, dropout, causal, scale)};
}

/// Each head has a scale and a zero point at each position.
Value attend_quantized(Value q, Value k, Value v, Value start, MaybeValue mask, double dropout,
                       bool causal, optional<double> scale, MaybeValue q_zero_points,
                       MaybeValue q_scales, MaybeValue k_zero_points, MaybeValue k_scales,
                       MaybeValue v_zero_points, MaybeValue v_scales, bool heads_first) {
  const auto reordered = [&](Value x) { return heads_first ? transpose(x, 1, 2) : x; };
  const auto floats = [&](Value x, MaybeValue scales, MaybeValue zero_points) {
    if (!is_integer(x.dtype())) return reordered(x);
    if (!scales || !zero_points) invalid("a quantized operand lacks its scales or zero points");
    return reordered(
        dequantize(x, {cast(*scales, DType::Float32), cast(*zero_points, DType::Float32)}));
  };
  q = floats(q, q_scales, q_zero_points);
  k = floats(k, k_scales, k_zero_points);
  v = floats(v, v_scales, v_zero_points);
  return reordered(attend(q, k, v, start, mask, dropout, causal, scale));
}

/// Linear attention, on [batch, head, position, channel]. The state [batch, head, key channel,
/// value channel] decays, and then moves what it recalls for each key towards the value.
Values gated_delta_rule(Value queries, Value keys, Value values, Value decays, Value rates,
                        Value initial) {
  const Size heads = keys.size(1);
  // Each becomes [position, batch, head, rows, channels], with a row for each query of a head.
  const auto by_position = [&](Value x) {
    if (x.rank() == 3) x = unsqueeze(x, 3);
    return move_axis(unflatten(x, 1, {heads, floor_div(x.size(1), heads)}), 3, 0);
  };
  const auto step = [](const Values& carried, const Values& rows) {
    const auto [q, k, v, decay, rate] = std::array{rows[0], rows[1], rows[2], rows[3], rows[4]};
    Value state = carried[0] * transpose(decay, -2, -1);
    state = state + (transpose(k, -2, -1) * ((v - matmul(k, state)) * rate));
    return ScanStep{{state}, {flatten(matmul(q, state), 1, 2)}};
  };
  Values sequences = {queries, keys, values, decays, rates};
  for (Value& sequence : sequences) sequence = by_position(sequence);
  const ScanStep end = scan({initial}, sequences, step);
  return {move_axis(end.outputs[0], 0, 2), end.carried[0]};
}

}  // namespace

void add_llama_rules(Rules& rules) {
  rules.add("llama::custom_sdpa", attend);
  rules.add("llama::custom_quantized_sdpa", attend_quantized);
  rules.add("llama::sdpa_with_kv_cache", attend_with_caches);
  rules.add("llama::update_cache", [](Value rows, Value cache, Value start) {
    return with_placeholder(write_cache(cache, rows, start));
  });
  rules.add("llama::update_cache_with_indices",
            [](Value rows, Value cache, Value /*start*/, Value positions) {
              // With one sequence, whole rows are written along a single axis.
              if (cache.size(0) == 1)
                return with_placeholder(layer::put(cache, 1, {squeeze(positions, {0})}, rows));
              return with_placeholder(layer::put(cache, 0, coordinates_along(positions, 1), rows));
            });
  // The cache is [batch, head, position, channel]. The result is a copy of it.
  rules.add("executorch::update_cross_attn_cache", [](Value rows, Value cache) {
    const Value filled = cache.builder().add(prim::Update{2, 0, 1}, {cache, rows});
    return Values{filled, filled};
  });
  rules.add("executorch::alias", [](Value x, Value y) { return Values{x, y}; });
  rules.add("llama::gated_delta_rule llama::channelwise_gated_delta_rule", gated_delta_rule);
}

}  // namespace taper::aten
