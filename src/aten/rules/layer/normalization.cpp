// Batch, layer, RMS, group, instance and weight norms.
#include <limits>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/layout.h"

namespace taper::aten::layer {
namespace {

using std::optional;

Value per_channel(Value vector, Value x) {
  return along_axis(cast(vector, x.dtype()), 1, x.rank());
}

Value affine(Value x, MaybeValue weight, MaybeValue bias) {
  if (weight) x = x * per_channel(*weight, x);
  return bias ? x + per_channel(*bias, x) : x;
}

Value batch_norm(Value x, MaybeValue weight, MaybeValue bias, Value mean, Value variance,
                 double epsilon) {
  Value scale = rsqrt(variance + epsilon);
  if (weight) scale = scale * cast(*weight, scale.dtype());
  return affine(x, scale, (bias ? cast(*bias, scale.dtype()) : scalar(scale, 0)) - (mean * scale));
}

/// The mean and inverse deviation of the last axis, which the native operators return too.
Values with_statistics(Value result, Value rows, double epsilon, const Shape& shape) {
  const Value average = mean(rows, {-1});
  const Value variance = mean((rows - average) * (rows - average), {-1});
  return {result, reshape(average, shape), reshape(rsqrt(variance + epsilon), shape)};
}

/// The shape of x, with 1 for the axes that were merged into the last one of `rows`.
Shape one_for_each_row(Value rows, Value x) {
  Shape shape = rows.shape();
  shape.pop_back();
  shape.resize(x.rank(), 1);
  return shape;
}

Values layer_norm(Value x, const Shape& normalized, MaybeValue weight, MaybeValue bias,
                  double epsilon) {
  const Value rows = flatten(x, -std::ssize(normalized), -1);
  return with_statistics(reshape(normalize(rows, true, epsilon, weight, bias), x.shape()), rows,
                         epsilon, one_for_each_row(rows, x));
}

Values group_norm(Value x, const Size& groups, MaybeValue weight, MaybeValue bias, double epsilon) {
  const Value rows = flatten(unflatten(x, 1, {groups, floor_div(x.size(1), groups)}), 2, -1);
  const Value result = affine(reshape(normalize(rows, true, epsilon), x.shape()), weight, bias);
  return with_statistics(result, rows, epsilon, {x.size(0), groups});
}

/// Statistics from the batch itself, without running ones to update.
Values batch_norm_from_batch(Value x, MaybeValue weight, MaybeValue bias, double epsilon) {
  const Value channels_first = transpose(x, 0, 1);
  const Value rows = flatten(channels_first, 1, -1);
  const Value result =
      transpose(reshape(normalize(rows, true, epsilon), channels_first.shape()), 0, 1);
  return with_statistics(affine(result, weight, bias), rows, epsilon, {x.size(1)});
}

Values native_batch_norm(Value x, MaybeValue weight, MaybeValue bias, MaybeValue mean,
                         MaybeValue variance, bool training, double /*momentum*/, double epsilon) {
  if (!mean || !variance) return batch_norm_from_batch(x, weight, bias, epsilon);
  if (training) refuse_training("updates its running statistics");
  const Value unused = full(x, {0}, 0);
  return {batch_norm(x, weight, bias, *mean, *variance, epsilon), unused, unused};
}

/// Here -1 means no axis, rather than the last.
Value norm_except(Value x, double p, int64_t dim) {
  if (dim == -1) return reshape(p_norm(x, p, identity_order(x.rank())), {});
  Dims others = identity_order(x.rank());
  std::erase(others, wrap_axis(dim, x.rank()));
  return p_norm(x, p, others);
}

Values rms_norm(Value x, const Shape& normalized, MaybeValue weight, optional<double> given) {
  const double epsilon =
      given.value_or(x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                 : std::numeric_limits<float>::epsilon());
  const Value rows = flatten(x, -std::ssize(normalized), -1);
  const Value precise = cast(rows, promote_types(x.dtype(), DType::Float32));
  return {reshape(normalize(rows, false, epsilon, weight), x.shape()),
          reshape(rsqrt(mean(square(precise), {-1}) + epsilon), one_for_each_row(rows, x))};
}

}  // namespace

void add_normalization_rules(Rules& rules) {
  rules.add("native_batch_norm", native_batch_norm);
  rules.add("batch_norm", [](Value x, MaybeValue weight, MaybeValue bias, MaybeValue mean,
                             MaybeValue variance, bool training, double momentum, double epsilon,
                             bool /*cudnn*/) {
    return native_batch_norm(x, weight, bias, mean, variance, training, momentum, epsilon)[0];
  });
  rules.add("_native_batch_norm_legit_no_training",
            [](Value x, MaybeValue weight, MaybeValue bias, Value mean, Value variance,
               double momentum, double epsilon) {
              return native_batch_norm(x, weight, bias, mean, variance, false, momentum, epsilon);
            });
  rules.add("_native_batch_norm_legit",
            [](Value x, MaybeValue weight, MaybeValue bias, Value mean, Value variance,
               bool training, double momentum, double epsilon) {
              Values results =
                  native_batch_norm(x, weight, bias, mean, variance, training, momentum, epsilon);
              results.insert(results.begin(), {mean, variance});
              return results;
            });
  rules.add("_native_batch_norm_legit_functional",
            [](Value x, MaybeValue weight, MaybeValue bias, Value mean, Value variance,
               bool training, double momentum, double epsilon) {
              Values results =
                  native_batch_norm(x, weight, bias, mean, variance, training, momentum, epsilon);
              results.insert(results.end(), {mean, variance});
              return results;
            });
  rules.add("_native_batch_norm_legit.no_stats",
            [](Value x, MaybeValue weight, MaybeValue bias, bool /*training*/, double /*momentum*/,
               double epsilon) { return batch_norm_from_batch(x, weight, bias, epsilon); });
  rules.add("instance_norm",
            [](Value x, MaybeValue weight, MaybeValue bias, MaybeValue mean, MaybeValue variance,
               bool own_statistics, double /*momentum*/, double epsilon, bool /*cudnn*/) {
              if (!mean || !variance) return group_norm(x, x.size(1), weight, bias, epsilon)[0];
              if (own_statistics) refuse_training("updates its running statistics");
              return batch_norm(x, weight, bias, *mean, *variance, epsilon);
            });

  rules.add("norm_except_dim", norm_except);
  rules.add("_weight_norm", [](Value direction, Value length, int64_t dim) {
    return direction * (length / norm_except(direction, 2, dim));
  });
  rules.add("_weight_norm_interface", [](Value direction, Value length, int64_t dim) {
    const Value norm = norm_except(direction, 2, wrap_axis(dim, direction.rank()));
    return Values{direction * (length / norm),
                  cast(norm, promote_types(norm.dtype(), DType::Float32))};
  });

  rules.add("native_layer_norm", layer_norm);
  rules.add("layer_norm",
            [](Value x, const Shape& normalized, MaybeValue weight, MaybeValue bias, double epsilon,
               bool /*cudnn*/) { return layer_norm(x, normalized, weight, bias, epsilon)[0]; });
  rules.add("_fused_rms_norm", rms_norm);
  rules.add("rms_norm",
            [](Value x, const Shape& normalized, MaybeValue weight, optional<double> epsilon) {
              return rms_norm(x, normalized, weight, epsilon)[0];
            });

  rules.add("group_norm",
            [](Value x, const Size& groups, MaybeValue weight, MaybeValue bias, double epsilon,
               bool /*cudnn*/) { return group_norm(x, groups, weight, bias, epsilon)[0]; });
  rules.add("native_group_norm",
            [](Value x, MaybeValue weight, MaybeValue bias, const Size& /*batch*/,
               const Size& /*channels*/, const Size& /*area*/, const Size& groups,
               double epsilon) { return group_norm(x, groups, weight, bias, epsilon); });
}

}  // namespace taper::aten::layer
