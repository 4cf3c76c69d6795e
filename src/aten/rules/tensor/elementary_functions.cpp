// Roots, exponentials, logarithms and trigonometry. Integers become floats first.
#include <numbers>

#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/maths.h"

namespace taper::aten::tensor {
namespace {

using prim::Unary;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

template <Unary::Kind kKind>
Value of_float(Value x) {
  return unary(kKind, to_float(x));
}

template <Value (*kFunction)(Value, Value)>
Value of_floats(Operand a, Operand b) {
  const DType dtype = float_type(result_type({a, b}));
  return kFunction(a.as(dtype), b.as(dtype));
}

Value arc_tangent(Value y, Value x) { return binary(prim::Binary::Atan2, y, x); }

/// Goes by the ratio of the sides, since their squares may overflow.
Value hypotenuse(Value a, Value b) {
  const Value longer = maximum(abs(a), abs(b));
  const Value ratio = select(equal(longer, 0), 0, minimum(abs(a), abs(b)) / longer);
  return select(is_infinite(a) | is_infinite(b), kInfinity, longer * sqrt((ratio * ratio) + 1));
}

Value log_add_exp2(Value a, Value b) {
  return maximum(a, b) + (log1p(pow(2, -distance(a, b))) / ln2);
}

template <Unary::Kind kLogarithm>
Value x_log_y(Value x, Value y) {
  return select(equal(x, 0) & ~is_nan(y), 0, x * unary(kLogarithm, y));
}

Value logit(Value x, std::optional<double> margin) {
  x = to_float(x);
  if (margin && *margin >= 0) {
    const Value low = scalar(x, *margin);
    x = select(x < low, low, minimum(x, 1 - low));
  }
  return log(x / (1 - x));
}

}  // namespace

void add_elementary_function_rules(Rules& rules) {
  rules.add("sqrt", of_float<Unary::Sqrt>);
  rules.add("rsqrt", of_float<Unary::Rsqrt>);
  rules.add("hypot", of_floats<hypotenuse>);

  rules.add("exp", of_float<Unary::Exp>);
  rules.add("expm1 special_expm1", of_float<Unary::Expm1>);
  rules.add("exp2 special_exp2", [](Value x) { return pow(2, to_float(x)); });
  rules.add("sigmoid special_expit", of_float<Unary::Sigmoid>);

  rules.add("log", of_float<Unary::Log>);
  rules.add("log1p special_log1p", of_float<Unary::Log1p>);
  rules.add("log2", [](Value x) { return log(to_float(x)) / ln2; });
  rules.add("log10", [](Value x) { return log(to_float(x)) / ln10; });
  rules.add("logit special_logit", logit);
  rules.add("logaddexp", of_floats<log_add_exp>);
  rules.add("logaddexp2", of_floats<log_add_exp2>);
  rules.add(
      "xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other "
      "special_xlogy special_xlogy.self_scalar special_xlogy.other_scalar",
      of_floats<x_log_y<Unary::Log>>);
  rules.add("special_xlog1py special_xlog1py.self_scalar special_xlog1py.other_scalar",
            of_floats<x_log_y<Unary::Log1p>>);
  rules.add("special_entr", [](Value x) {
    x = to_float(x);
    return select(x < 0, -kInfinity, -x_log_y<Unary::Log>(x, x));
  });

  rules.add("deg2rad", [](Value x) { return to_float(x) * (pi / 180); });
  rules.add("rad2deg", [](Value x) { return to_float(x) * (180 / pi); });
  rules.add("sin", of_float<Unary::Sin>);
  rules.add("cos", of_float<Unary::Cos>);
  rules.add("tan", of_float<Unary::Tan>);
  rules.add("asin arcsin", of_float<Unary::Asin>);
  rules.add("acos arccos", of_float<Unary::Acos>);
  rules.add("atan arctan", of_float<Unary::Atan>);
  rules.add("atan2 arctan2", of_floats<arc_tangent>);
  rules.add("sinc special_sinc", [](Value x) {
    const Value angle = to_float(x) * pi;
    return select(equal(angle, 0), 1, sin(angle) / angle);
  });

  rules.add("sinh", of_float<Unary::Sinh>);
  rules.add("cosh", of_float<Unary::Cosh>);
  rules.add("tanh", of_float<Unary::Tanh>);
  rules.add("asinh arcsinh", of_float<Unary::Asinh>);
  rules.add("acosh arccosh", of_float<Unary::Acosh>);
  rules.add("atanh arctanh", of_float<Unary::Atanh>);
}

}  // namespace taper::aten::tensor
