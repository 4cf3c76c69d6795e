// The rounding that quantization-aware training leaves in a float model, and its observers.
#include <cmath>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "graph/control.h"

namespace taper::aten::layer {
namespace {

/// The least and the greatest quantized value.
struct Levels {
  Levels(int64_t least, int64_t greatest)
      : low(static_cast<double>(least)), high(static_cast<double>(greatest)) {
    require(least <= greatest, "its quant_min of {} is above its quant_max of {}", least, greatest);
  }

  double low;
  double high;
};

Value as_float32(Value x) { return cast(x, DType::Float32); }
Value nearest_whole(Value x) { return unary(prim::Unary::Round, x); }

/// x at its nearest level, and whether that needed no clamping. The scale and the zero point are
/// one for each position along the axis, or without one for all. PyTorch adds a zero point that is
/// a float before it rounds.
Values round_to_levels(Value x, Value scale, Value zero_point, std::optional<int64_t> axis,
                       Levels levels) {
  require(is_float(x.dtype()), "it takes floats, not {}", to_string(x.node().type));
  const DType wide = x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const auto spread = [&](Value parameter) {
    return cast(axis ? along_axis(parameter, *axis, x.rank()) : reshape(parameter, {}), wide);
  };
  const Value zero = spread(zero_point);
  const Value steps = cast(x, wide) * spread(1 / as_float32(scale));
  const Value level =
      is_float(zero_point.dtype()) ? nearest_whole(steps + zero) : nearest_whole(steps) + zero;
  // NaN takes the least level.
  const Value low = scalar(level, levels.low);
  const Value clamped = select(low <= level, clamp(level, levels.low, levels.high), low);
  const Value result = (clamped - zero) * spread(as_float32(scale));
  return {cast(axis ? result : as_float32(result), x.dtype()), equal(level, clamped)};
}

Values unrounded(Value x) { return {x, expand(cast(scalar(x, 1), DType::Bool), x.shape())}; }

void check_zero_point(Value zero_point, Levels levels) {
  if (is_float(zero_point.dtype())) return;
  const Value zero = as_float32(zero_point);
  check(equal(zero, clamp(zero, levels.low, levels.high)),
        "a zero point is not between quant_min and quant_max");
}

Values round_tensor(Value x, Operand scale, Operand zero_point, int64_t low, int64_t high) {
  if (zero_point.is_number) check_zero_point(zero_point.value, {low, high});
  return round_to_levels(x, scale.value, zero_point.as(DType::Int32), {}, {low, high});
}

Values round_channels(Value x, Value scale, Value zero_point, int64_t axis, int64_t low,
                      int64_t high) {
  check_zero_point(zero_point, {low, high});
  return round_to_levels(x, scale, zero_point, axis, {low, high});
}

Value nearest_level(Value zero_point, Levels levels) {
  return cast(clamp(nearest_whole(zero_point), levels.low, levels.high), DType::Int32);
}

/// The float32 scale and int32 zero point that FBGEMM chooses for a range, to the bit.
Values scale_and_zero_point(Value least, Value greatest, Levels levels, bool symmetric) {
  constexpr float kLeastScale = 6.1e-5F;
  const auto wide = [](Value x) { return cast(x, DType::Float64); };
  const double steps = levels.high - levels.low;
  const Value has_both_signs = (least < 0) & (greatest > 0);
  if (symmetric) {
    const double above = std::floor(steps / 2);
    const Value step = maximum(-least / (above + 1), greatest / above);
    least = select(has_both_signs, step * -(above + 1), least);
    greatest = select(has_both_signs, step * above, greatest);
  }
  least = clamp(least, -kInfinity, 0);
  greatest = relu(greatest);
  const Value exact = as_float32((wide(greatest) - wide(least)) / steps);
  const Value usable = select(equal(1 / exact, kInfinity), scalar(exact, 0.1), exact);
  const Value scale = clamp(usable, kLeastScale, kInfinity);
  // A scale that had to grow takes the range with it.
  const Value growth = scale / usable;
  const Value below = wide(least * growth) / wide(scale);
  const Value above = wide(greatest * growth) / wide(scale);
  Value zero = select(abs(below) + std::abs(levels.low) < above + std::abs(levels.high),
                      levels.low - below, levels.high - above);
  if (symmetric) zero = select(has_both_signs, scalar(zero, (levels.low + levels.high) / 2), zero);
  return {scale, nearest_level(zero, levels)};
}

/// An average that is still infinite starts at the first extreme.
Value moving_extreme(Value average, prim::Reduce::Kind kind, Value x, std::optional<int64_t> axis,
                     double rate) {
  Dims others = identity_order(x.rank());
  if (axis) std::erase(others, wrap_axis(*axis, x.rank()));
  const Value extreme = reshape(reduce(kind, cast(x, average.dtype()), others), average.shape());
  return select(equal(abs(average), kInfinity), extreme, average + ((extreme - average) * rate));
}

/// The next least, greatest, scale and zero point, then the result and its mask. The switches are
/// branches, so that an observer that is off leaves only constants.
Values observe_and_round(Value x, Value observes, Value rounds, Value least, Value greatest,
                         Value scale, Value zero_point, double rate, int64_t low, int64_t high,
                         int64_t channel_axis, bool per_channel, bool symmetric) {
  if (element_count(least.shape()) == 0) {
    throw Error(ErrorKind::Unsupported, "its observer has seen no data yet", "",
                "call the model once before exporting it");
  }
  const std::optional<int64_t> axis = per_channel ? std::optional(channel_axis) : std::nullopt;
  const auto observe = [&] {
    return Values{moving_extreme(least, prim::Reduce::Min, x, axis, rate),
                  moving_extreme(greatest, prim::Reduce::Max, x, axis, rate)};
  };
  const Values range = branch(observes, observe, [&] { return Values{least, greatest}; });
  const auto apply = [&]() -> Values {
    const Values chosen =
        scale_and_zero_point(as_float32(range[0]), as_float32(range[1]), {low, high}, symmetric);
    const Value next_scale = cast(reshape(chosen[0], scale.shape()), scale.dtype());
    const Value next_zero = cast(reshape(chosen[1], zero_point.shape()), zero_point.dtype());
    const Values rounded =
        round_to_levels(x, chosen[0], axis ? next_zero : chosen[1], axis, {low, high});
    return {next_scale, next_zero, rounded[0], rounded[1]};
  };
  Values all = branch(rounds, apply, [&] { return Values{scale, zero_point, x, unrounded(x)[1]}; });
  all.insert(all.begin(), range.begin(), range.end());
  return all;
}

/// A rule with the same arguments, and these of its results.
template <auto kRule, size_t... kKept>
struct Keeping;
template <typename... Parameters, Values (*kRule)(Parameters...), size_t... kKept>
struct Keeping<kRule, kKept...> {
  static Values rule(Parameters... arguments) {
    const Values all = kRule(arguments...);
    return {all[kKept]...};
  }
};

}  // namespace

void add_fake_quantization_rules(Rules& rules) {
  rules.add("fake_quantize_per_tensor_affine_cachemask", round_tensor);
  rules.add("fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams",
            Keeping<round_tensor, 0>::rule);
  rules.add("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
            [](Value x, Value scale, Value zero_point, Value rounds, int64_t low, int64_t high) {
              return branch(
                  rounds, [&] { return round_tensor(x, scale, zero_point, low, high); },
                  [&] { return unrounded(x); });
            });
  rules.add("_fake_quantize_learnable_per_tensor_affine",
            [](Value x, Value scale, Value zero_point, int64_t low, int64_t high,
               double /*gradient_factor*/) {
              return round_tensor(x, scale, nearest_level(zero_point, {low, high}), low, high)[0];
            });

  rules.add("fake_quantize_per_channel_affine_cachemask", round_channels);
  rules.add("fake_quantize_per_channel_affine", Keeping<round_channels, 0>::rule);
  rules.add("quantized_decomposed::fake_quant_per_channel",
            [](Value x, Value scale, Value zero_point, int64_t axis, int64_t low, int64_t high) {
              return round_to_levels(x, scale, cast(zero_point, DType::Int32), axis,
                                     {low, high})[0];
            });
  rules.add("_fake_quantize_learnable_per_channel_affine",
            [](Value x, Value scale, Value zero_point, int64_t axis, int64_t low, int64_t high,
               double /*gradient_factor*/) {
              const Levels levels(low, high);
              return round_to_levels(x, scale, nearest_level(zero_point, levels), axis, levels)[0];
            });

  rules.add("_fused_moving_avg_obs_fq_helper", observe_and_round);
  rules.add("_fused_moving_avg_obs_fq_helper_functional",
            Keeping<observe_and_round, 4, 5, 0, 1, 2, 3>::rule);
  rules.add("fused_moving_avg_obs_fake_quant", Keeping<observe_and_round, 0, 1, 2, 3, 4>::rule);
}

}  // namespace taper::aten::layer
