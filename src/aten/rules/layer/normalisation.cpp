// Batch, layer, RMS, group, instance and weight norms.
#include <limits>

#include "aten/rules/layer/families.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten {
namespace {

using std::optional;
using MaybeValue = optional<Value>;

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

/// Normalises the last axis.
Value normalise(Value x, bool centred, double epsilon, MaybeValue weight = {},
                MaybeValue bias = {}) {
  const auto row = [&](MaybeValue given, double absent) {
    return given ? flatten(cast(*given, x.dtype()), 0, -1) : full(x, {x.size(-1)}, absent);
  };
  return x.builder().add(prim::Norm{centred, epsilon}, {x, row(weight, 1), row(bias, 0)});
}

/// The mean and inverse deviation of the last axis, which the native operators return too.
Values with_statistics(Value result, Value rows, double epsilon, const Shape& shape) {
  const Value average = mean(rows, {-1});
  const Value variance = mean((rows - average) * (rows - average), {-1});
  return {result, reshape(average, shape), reshape(rsqrt(variance + epsilon), shape)};
}

Values layer_norm(Value x, const Shape& normalised, MaybeValue weight, MaybeValue bias,
                  double epsilon) {
  const Value rows = flatten(x, -std::ssize(normalised), -1);
  Shape kept = rows.shape();
  kept.pop_back();
  kept.resize(x.rank(), 1);
  return with_statistics(reshape(normalise(rows, true, epsilon, weight, bias), x.shape()), rows,
                         epsilon, kept);
}

Values group_norm(Value x, const Size& groups, MaybeValue weight, MaybeValue bias, double epsilon) {
  const Value rows = flatten(unflatten(x, 1, {groups, floor_div(x.size(1), groups)}), 2, -1);
  const Value result = affine(reshape(normalise(rows, true, epsilon), x.shape()), weight, bias);
  return with_statistics(result, rows, epsilon, {x.size(0), groups});
}

/// Statistics from the batch itself, without running ones to update.
Values batch_norm_from_batch(Value x, MaybeValue weight, MaybeValue bias, double epsilon) {
  const Value channels_first = transpose(x, 0, 1);
  const Value rows = flatten(channels_first, 1, -1);
  const Value result =
      transpose(reshape(normalise(rows, true, epsilon), channels_first.shape()), 0, 1);
  return with_statistics(affine(result, weight, bias), rows, epsilon, {x.size(1)});
}

[[noreturn]] void refuse_training() {
  throw Error(ErrorKind::Unsupported,
              "the norm is in training mode, and updates its running statistics", "",
              "call model.eval() before exporting");
}

}  // namespace

void add_normalisation_rules(Rules& rules) {
  rules.add("batch_norm",
            [](Value x, MaybeValue weight, MaybeValue bias, MaybeValue mean, MaybeValue variance,
               bool training, double /*momentum*/, double epsilon, bool /*cudnn*/) {
              if (!mean || !variance) return batch_norm_from_batch(x, weight, bias, epsilon)[0];
              if (training) refuse_training();
              return batch_norm(x, weight, bias, *mean, *variance, epsilon);
            });
  rules.add("_native_batch_norm_legit_no_training",
            [](Value x, MaybeValue weight, MaybeValue bias, Value mean, Value variance,
               double /*momentum*/, double epsilon) {
              const Value unused = full(x, {0}, 0);
              return Values{batch_norm(x, weight, bias, mean, variance, epsilon), unused, unused};
            });
  rules.add("_native_batch_norm_legit.no_stats",
            [](Value x, MaybeValue weight, MaybeValue bias, bool /*training*/, double /*momentum*/,
               double epsilon) { return batch_norm_from_batch(x, weight, bias, epsilon); });
  rules.add("instance_norm",
            [](Value x, MaybeValue weight, MaybeValue bias, MaybeValue mean, MaybeValue variance,
               bool own_statistics, double /*momentum*/, double epsilon, bool /*cudnn*/) {
              if (!mean || !variance) return group_norm(x, x.size(1), weight, bias, epsilon)[0];
              if (own_statistics) refuse_training();
              return batch_norm(x, weight, bias, *mean, *variance, epsilon);
            });

  rules.add("_weight_norm", [](Value direction, Value length, int64_t dim) {
    // Here -1 means no axis, rather than the last.
    Dims others = identity_order(direction.rank());
    if (dim != -1) std::erase(others, wrap_axis(dim, direction.rank()));
    return direction * (length / sqrt(sum(direction * direction, others)));
  });

  rules.add("native_layer_norm", layer_norm);
  rules.add("layer_norm",
            [](Value x, const Shape& normalised, MaybeValue weight, MaybeValue bias, double epsilon,
               bool /*cudnn*/) { return layer_norm(x, normalised, weight, bias, epsilon)[0]; });
  rules.add("rms_norm", [](Value x, const Shape& normalised, MaybeValue weight,
                           optional<double> epsilon) {
    const double smallest = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                        : std::numeric_limits<float>::epsilon();
    return reshape(normalise(flatten(x, -std::ssize(normalised), -1), false,
                             epsilon.value_or(smallest), weight),
                   x.shape());
  });

  rules.add("group_norm",
            [](Value x, const Size& groups, MaybeValue weight, MaybeValue bias, double epsilon,
               bool /*cudnn*/) { return group_norm(x, groups, weight, bias, epsilon)[0]; });
  rules.add("native_group_norm",
            [](Value x, MaybeValue weight, MaybeValue bias, const Size& /*batch*/,
               const Size& /*channels*/, const Size& /*area*/, const Size& groups,
               double epsilon) { return group_norm(x, groups, weight, bias, epsilon); });
}

}  // namespace taper::aten
