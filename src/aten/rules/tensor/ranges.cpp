// Evenly spaced numbers, and the windows of signal processing.
#include <cmath>
#include <numbers>

#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/maths.h"
#include "base/check.h"

namespace taper::aten::tensor {
namespace {

Operand number(const Operand& beside, int64_t value) {
  return {integer(beside.value.builder(), value), true};
}

Size range_length(Operand start, Operand end, Operand step) {
  if (!is_float(result_type({start, end, step}))) {
    // Arithmetic on sizes keeps the length tied to the sizes that it comes from.
    const Size span = to_size(end.value) - to_size(start.value);
    const Size stride = to_size(step.value);
    if (always_less(0, stride)) return ceil_div(span, stride);
    if (always_less(stride, 0)) return ceil_div(-span, -stride);
  }
  const Value span = to_double(end.value) - to_double(start.value);
  return to_size(ceil(span / to_double(step.value)), {.min = 0});
}

Value arange(Operand start, Operand end, Operand step, MaybeDType dtype) {
  const DType natural = result_type({start, end, step});
  const DType wide = is_float(natural) ? DType::Float64 : DType::Int64;
  const auto is_whole = [](const Operand& bound) {
    return !is_float(bound.value.dtype()) || bound.number() == std::trunc(bound.number());
  };
  if (!is_float(dtype.value_or(natural)) && !(is_whole(start) && is_whole(end) && is_whole(step)))
    unsupported("a range of integers needs whole bounds and steps");
  require(splat_value(step.value) != 0, "the step is zero");
  const Value index = iota(start.value.builder(), range_length(start, end, step));
  return cast((cast(index, wide) * step.as(wide)) + start.as(wide), dtype.value_or(natural));
}

Value inclusive_range(Operand start, Operand end, Operand step, MaybeDType dtype) {
  const Value first = to_double(start.value);
  const Value stride = to_double(step.value);
  const Size length = to_size(((to_double(end.value) - first) / stride) + 1, {.min = 0});
  return cast(first + (to_double(iota(first.builder(), length)) * stride),
              dtype.value_or(DType::Float32));
}

/// In float64. Each half counts from its own end, so that both ends are exact.
Value spaced(Operand start, Operand end, const Size& count, DType dtype) {
  const auto rounded = [&](const Operand& bound) {
    return to_double(is_float(dtype) ? bound.value : bound.as(dtype));
  };
  const Value index = to_double(iota(start.value.builder(), count));
  const Value intervals = size_like(index, max(count - 1, 1));
  const Value step = (rounded(end) - rounded(start)) / intervals;
  return select(index < size_like(index, max(floor_div(count, 2), 1)),
                rounded(start) + (step * index), rounded(end) - (step * (intervals - index)));
}

Value linspace(Operand start, Operand end, const Size& count, MaybeDType given) {
  const DType dtype = given.value_or(DType::Float32);
  return cast(spaced(start, end, count, dtype), dtype);
}

Value logspace(Operand start, Operand end, const Size& count, double base, MaybeDType given) {
  const DType dtype = given.value_or(DType::Float32);
  return cast(pow(base, spaced(start, end, count, dtype)), dtype);
}

/// Samples a profile that runs from -1 to 1. A periodic window leaves out the last point.
Value window(Value length, bool periodic, MaybeDType dtype, const auto& profile) {
  const Size count = to_size(length);
  const Value index = to_double(iota(length.builder(), count));
  const Value place = (index * 2 / size_like(index, max(periodic ? count : count - 1, 1))) - 1;
  return cast(select(equal(length, 1), 1, profile(place)), dtype.value_or(DType::Float32));
}

Value raised_cosine(Value length, bool periodic, double level, double swing, MaybeDType dtype) {
  return window(length, periodic, dtype,
                [&](Value t) { return (cos(t * std::numbers::pi) * swing) + level; });
}

Value hann(Value length, bool periodic, MaybeDType dtype) {
  return raised_cosine(length, periodic, 0.5, 0.5, dtype);
}

Value hamming(Value length, bool periodic, MaybeDType dtype) {
  return raised_cosine(length, periodic, 0.54, 0.46, dtype);
}

Value blackman(Value length, bool periodic, MaybeDType dtype) {
  return window(length, periodic, dtype, [](Value t) {
    const Value angle = t * std::numbers::pi;
    return (cos(angle) * 0.5) + (cos(angle * 2) * 0.08) + 0.42;
  });
}

Value bartlett(Value length, bool periodic, MaybeDType dtype) {
  return window(length, periodic, dtype, [](Value t) { return 1 - abs(t); });
}

Value kaiser(Value length, bool periodic, double beta, MaybeDType dtype) {
  return window(length, periodic, dtype, [&](Value t) {
    const Value peak = scalar(t, std::abs(beta));
    const Value x = peak * sqrt(1 - (t * t));
    return scaled_bessel_i0(x) / scaled_bessel_i0(peak) * exp(x - peak);
  });
}

Value default_kaiser(Value length, bool periodic, MaybeDType dtype) {
  return kaiser(length, periodic, 12, dtype);
}

template <Value (*kWindow)(Value, bool, MaybeDType)>
Value periodic(Value length, MaybeDType dtype) {
  return kWindow(length, true, dtype);
}

}  // namespace

void add_range_rules(Rules& rules) {
  rules.add("arange.start_step", arange);
  rules.add("arange.start", [](Operand start, Operand end, MaybeDType dtype) {
    return arange(start, end, number(end, 1), dtype);
  });
  rules.add("arange", [](Operand end, MaybeDType dtype) {
    return arange(number(end, 0), end, number(end, 1), dtype);
  });
  rules.add("range.step", inclusive_range);
  rules.add("range", [](Operand start, Operand end, MaybeDType dtype) {
    return inclusive_range(start, end, number(end, 1), dtype);
  });
  rules.add("linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
            linspace);
  rules.add("logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor",
            logspace);

  rules.add("hann_window", periodic<hann>);
  rules.add("hann_window.periodic", hann);
  rules.add("hamming_window", periodic<hamming>);
  rules.add("hamming_window.periodic", hamming);
  rules.add("hamming_window.periodic_alpha",
            [](Value length, bool is_periodic, double level, MaybeDType dtype) {
              return raised_cosine(length, is_periodic, level, 0.46, dtype);
            });
  rules.add("hamming_window.periodic_alpha_beta", raised_cosine);
  rules.add("blackman_window", periodic<blackman>);
  rules.add("blackman_window.periodic", blackman);
  rules.add("bartlett_window", periodic<bartlett>);
  rules.add("bartlett_window.periodic", bartlett);
  rules.add("kaiser_window", periodic<default_kaiser>);
  rules.add("kaiser_window.periodic", default_kaiser);
  rules.add("kaiser_window.beta", kaiser);
}

}  // namespace taper::aten::tensor
