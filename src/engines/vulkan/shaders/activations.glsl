// The float operations that are cheap enough for an epilogue. Each passes NaN on.
#include "division.glsl"

vec4 clamped(vec4 x, vec4 low, vec4 high) { return mix(min(max(x, low), high), x, is_nan(x)); }
vec4 with_nans_of(vec4 a, vec4 b, vec4 result) {
  return mix(mix(result, b, is_nan(b)), a, is_nan(a));
}

// For a function that is constant beyond the limit, so that no term of it overflows.
vec4 saturated(vec4 x, float limit) { return clamped(x, vec4(-limit), vec4(limit)); }

vec4 sigmoid(vec4 x) {
  const vec4 decay = exp(-abs(saturated(x, 128)));
  return mix(vec4(1), decay, lessThan(x, vec4(0))) / (1 + decay);
}

vec4 hard_sigmoid(vec4 x) { return clamped(x + 3, vec4(0), vec4(6)) * (1.0 / 6); }

// The built-in tanh overflows for large x, and loses all digits for small x.
vec4 hyperbolic_tangent(vec4 x) {
  x = saturated(x, 10);
  const vec4 s = x * x;
  const vec4 near_zero =
      x + x * s * (-0.333329466 + s * (0.133207239 + s * (-0.0526717395 + s * 0.0164374352)));
  const vec4 decay = exp(-2 * abs(x));
  return mix(sign(x) * (1 - decay) / (1 + decay), near_zero, lessThan(abs(x), vec4(0.55)));
}

// The normal distribution's probability above |x|, whose logarithm is nearly a parabola.
vec4 normal_tail(vec4 x) {
  const vec4 t = min(abs(x), 14);
  const vec4 rest = -0.0367560797 + t * (0.00542294478 + t * (-0.000477860571 + t * 1.65465943e-5));
  return exp(-0.693147181 + t * (-0.797896866 + t * (-0.318183292 + t * rest)));
}

vec4 gelu(vec4 x) {
  const vec4 tail = normal_tail(x);
  return x * mix(tail, 1 - tail, greaterThan(x, vec4(0)));
}

vec4 gelu_by_tanh(vec4 x) {
  const vec4 t = saturated(x, 12);
  return x * sigmoid(t * (1.59576912 + 0.0713548163 * t * t));
}

vec4 apply_cheap(int action, vec4 a, vec4 b, vec4 c) {
  if (IS(kNeg)) return -a;
  if (IS(kAbs)) return abs(a);
  if (IS(kExp)) return exp(a);
  if (IS(kTanh)) return hyperbolic_tangent(a);
  if (IS(kSigmoid)) return sigmoid(a);
  if (IS(kSilu)) return a * sigmoid(a);
  if (IS(kGelu)) return gelu(a);
  if (IS(kGeluTanh)) return gelu_by_tanh(a);
  if (IS(kHardSigmoid)) return hard_sigmoid(a);
  if (IS(kHardSwish)) return a * hard_sigmoid(a);
  if (IS(kAdd)) return a + b;
  if (IS(kSub)) return a - b;
  if (IS(kMul)) return a * b;
  if (IS(kDiv)) return quotient(a, b);
  if (IS(kMin)) return with_nans_of(a, b, min(a, b));
  if (IS(kMax)) return with_nans_of(a, b, max(a, b));
  if (IS(kClamp)) return clamped(a, b, c);
  return a;
}
