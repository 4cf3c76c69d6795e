// Activations, apart from the clamps.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"

namespace taper::aten::layer {
namespace {

using prim::Softmax;
using prim::Unary;
/// No file holds one, so it is always None.
using Generator = std::optional<bool>;

template <Softmax::Kind kKind>
Value softmax_as(Value x, int64_t dim, std::optional<DType> dtype) {
  return softmax(kKind, cast(x, dtype.value_or(x.dtype())), dim);
}

template <Softmax::Kind kKind>
Value softmax_widening(Value x, int64_t dim, bool half_to_float) {
  return softmax_as<kKind>(x, dim, half_to_float ? DType::Float32 : x.dtype());
}

Value leaky_relu(Value x, Value slope) { return select(x > 0, x, x * slope); }

/// Outside training, the slope is the middle of its range.
Value random_relu(Value x, double lower, double upper, bool training, Generator /*generator*/) {
  if (training) refuse_training("draws its slopes at random");
  return leaky_relu(x, scalar(x, (lower + upper) / 2));
}

Value elu(Value x, double alpha, double scale, double input_scale) {
  return select(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
}

Value softplus(Value x, double beta, double threshold) {
  return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
}

}  // namespace

void add_activation_rules(Rules& rules) {
  rules.add("silu", [](Value x) { return unary(Unary::Silu, x); });
  rules.add("hardsigmoid", [](Value x) { return unary(Unary::HardSigmoid, x); });
  rules.add("hardswish", [](Value x) { return unary(Unary::HardSwish, x); });
  rules.add("gelu", [](Value x, const std::string& approximate) {
    require(approximate == "none" || approximate == "tanh", "the approximation '{}' is unknown",
            approximate);
    return unary(approximate == "tanh" ? Unary::GeluTanh : Unary::Gelu, x);
  });
  rules.add("leaky_relu", [](Value x, double slope) { return leaky_relu(x, scalar(x, slope)); });
  rules.add("prelu", [](Value x, Value slopes) {
    return leaky_relu(x, x.rank() < 2 ? reshape(slopes, {}) : along_axis(slopes, 1, x.rank()));
  });
  rules.add("_prelu_kernel", leaky_relu);
  rules.add("rrelu", random_relu);
  rules.add("rrelu_with_noise_functional", [](Value x, Value noise, double lower, double upper,
                                              bool training, Generator generator) {
    return Values{random_relu(x, lower, upper, training, generator), noise};
  });
  rules.add("threshold", [](Value x, Operand threshold, Operand value) {
    return select(x <= threshold.as(x.dtype()), value.as(x.dtype()), x);
  });
  rules.add("hardshrink", [](Value x, Operand width) {
    return select(abs(x) <= width.as(x.dtype()), scalar(x, 0), x);
  });
  rules.add("softshrink", [](Value x, double width) { return x - clamp(x, -width, width); });
  rules.add("elu", elu);
  rules.add("celu", [](Value x, double alpha) { return elu(x, alpha, 1, 1 / alpha); });
  rules.add("selu", [](Value x) { return elu(x, 1.6732632423543772, 1.0507009873554805, 1); });
  rules.add("softplus", softplus);
  rules.add("mish", [](Value x) { return x * tanh(softplus(x, 1, 20)); });
  rules.add("log_sigmoid", log_sigmoid);
  rules.add("log_sigmoid_forward", [](Value x) { return Values{log_sigmoid(x), exp(-abs(x))}; });
  rules.add("glu", [](Value x, int64_t dim) {
    const Size half = floor_div(x.size(dim), 2);
    return slice(x, dim, 0, half) * sigmoid(slice(x, dim, half, x.size(dim) - half));
  });

  rules.add("softmax.int special_softmax", softmax_as<Softmax::Plain>);
  rules.add("log_softmax.int special_log_softmax", softmax_as<Softmax::Log>);
  rules.add("_safe_softmax", softmax_as<Softmax::Safe>);
  rules.add("_softmax", softmax_widening<Softmax::Plain>);
  rules.add("_log_softmax", softmax_widening<Softmax::Log>);
}

}  // namespace taper::aten::layer
