// The other float operations, to a few units in the last place. Vulkan promises much less of its
// own: 2^-11 for a sine, 4096 units for an arctangent, and nothing outside a function's domain.

const float kPi = 3.14159265358979;
const float kLog2 = 0.693147180559945;

bool has_sign_bit(float x) { return floatBitsToInt(x) < 0; }

float with_sign_of(float magnitude, float x) {
  return uintBitsToFloat(floatBitsToUint(abs(magnitude)) | (floatBitsToUint(x) & 0x80000000u));
}

float square_root(float x) {
  if (x <= 0) return x < 0 ? NAN : x;
  const float rough = sqrt(x);
  precise float better = rough + residual(x, rough, rough) / (2 * rough);
  return is_finite(better) && x >= kSmallestRefined ? better : rough;
}

// Exact, by long division of the significands.
float truncated_rest(float a, float b) {
  if (!is_finite(a) || is_nan(b) || b == 0) return NAN;
  if (abs(a) < abs(b)) return a;
  int top, bottom;
  uint rest = uint(frexp(abs(a), top) * 16777216);
  const uint divisor = uint(frexp(abs(b), bottom) * 16777216);
  for (; top - bottom > 8; top -= 8) rest = (rest << 8) % divisor;
  rest = (rest << (top - bottom)) % divisor;
  return with_sign_of(ldexp(float(rest) / 16777216, bottom), a);
}

bool points_away(float rest, float b) { return rest != 0 && (rest < 0) != (b < 0); }

float floored_rest(float a, float b) {
  const float rest = truncated_rest(a, b);
  return points_away(rest, b) ? rest + b : rest;
}

float floored_quotient(float a, float b) {
  if (b == 0) return a / b;
  const float rest = truncated_rest(a, b);
  return roundEven(quotient(a - rest, b)) - (points_away(rest, b) ? 1 : 0);
}

// log((1 + s) / (1 - s)) for |s| < 0.18.
float log_of_ratio(float s) {
  const float t = s * s;
  return 2 * s + 2 * s * t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9))));
}

float logarithm(float x) {
  const uint bits = floatBitsToUint(x);
  if (bits << 1 == 0) return -INFINITY;
  if (bits >= 0x7F800000u) return bits == 0x7F800000u ? x : NAN;
  const bool is_subnormal = bits < 0x00800000u;
  int exponent;
  float m = frexp(is_subnormal ? float(bits) : x, exponent);
  if (is_subnormal) exponent -= 149;
  if (m < 0.70710678) m *= 2, --exponent;
  return log_of_ratio((m - 1) / (m + 1)) + exponent * kLog2;
}

float log_one_plus(float x) { return abs(x) < 0.29 ? log_of_ratio(x / (2 + x)) : logarithm(1 + x); }

float exp_minus_one(float x) {
  const float tail = 1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040 + x * (1.0 / 40320)));
  return abs(x) < 0.5 ? x + x * x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * tail))) : exp(x) - 1;
}

float power(float base, float exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (is_nan(base) || is_nan(exponent)) return NAN;
  const bool is_whole = exponent == floor(exponent);
  // Small whole powers of small whole numbers must be exact.
  if (is_whole && abs(exponent) <= 32) {
    float product = 1;
    for (int bits = int(abs(exponent)); bits != 0; bits >>= 1, base *= base) {
      if ((bits & 1) != 0) product *= base;
    }
    return exponent < 0 ? quotient(1, product) : product;
  }
  if (base < 0 && !is_whole && is_finite(base)) return NAN;
  float magnitude = 1;
  if (floatBitsToUint(base) << 1 == 0) {
    magnitude = uintBitsToFloat(exponent < 0 ? floatBitsToUint(INFINITY) : 0u);
  } else if (abs(base) != 1) {
    magnitude = exp(exponent * logarithm(abs(base)));
  }
  const bool is_odd = is_whole && abs(exponent) < 16777216 && (int(exponent) & 1) != 0;
  return is_odd ? with_sign_of(magnitude, base) : magnitude;
}

// |x| less the nearest number of quarter turns. The significand is multiplied by those 96 bits of
// 1 / (2 pi) that matter at its exponent, so large angles are as accurate as small ones.
float reduce_angle(float x, out uint quarters) {
  quarters = 0u;
  if (abs(x) < kPi / 4) return abs(x);
  const uint turn[8] = {0u,          0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u,
                        0x7D4D3770u, 0x36D8A566u, 0x4F10E410u, 0x7F9458EAu};
  const uint bits = floatBitsToUint(x);
  const uint first = (bits >> 23 & 0xFFu) - 118u;
  const uint word = first / 32u, shift = first % 32u;
  const uvec3 window = uvec3(turn[word], turn[word + 1], turn[word + 2]) << shift |
                       uvec3(turn[word + 1], turn[word + 2], turn[word + 3]) >> 1 >> (31u - shift);
  uvec3 high, low;
  umulExtended(window, uvec3((bits & 0x7FFFFFu) | 0x800000u), high, low);
  uint carry;
  const uint fine = uaddCarry(low.y, high.z, carry);
  const uint coarse = low.x + high.y + carry;
  quarters = (coarse + 0x20000000u) >> 30;
  const float units = float(int(coarse - (quarters << 30))) + float(fine) / 4294967296.0;
  return units * (2 * kPi / 4294967296.0);
}

vec2 sine_and_cosine(float x) {
  if (!is_finite(x)) return vec2(NAN);
  uint quarters;
  const float r = reduce_angle(x, quarters);
  const float t = r * r;
  vec2 both = vec2(r - r * t * (1.0 / 6 - t * (1.0 / 120 - t * (1.0 / 5040 - t / 362880))),
                   1 - t * (0.5 - t * (1.0 / 24 - t * (1.0 / 720 - t / 40320))));
  if ((quarters & 1u) != 0) both = vec2(both.y, -both.x);
  if ((quarters & 2u) != 0) both = -both;
  return vec2(has_sign_bit(x) ? -both.x : both.x, both.y);
}

float angle_of(float y, float x) {
  if (is_nan(x) || is_nan(y)) return NAN;
  const float larger = max(abs(x), abs(y));
  const float slope = larger == 0        ? 0
                      : abs(x) == abs(y) ? 1
                                         : quotient(min(abs(x), abs(y)), larger);
  const bool turns = slope > 0.41421356;
  const float r = turns ? (slope - 1) / (slope + 1) : slope;
  const float t = r * r;
  const float tail = 1.0 / 9 - t * (1.0 / 11 - t * (1.0 / 13 - t / 15));
  float angle = r - r * t * (1.0 / 3 - t * (1.0 / 5 - t * (1.0 / 7 - t * tail)));
  if (turns) angle += kPi / 4;
  if (abs(y) > abs(x)) angle = kPi / 2 - angle;
  return with_sign_of(has_sign_bit(x) ? kPi - angle : angle, y);
}

float other_leg(float x) { return square_root((1 - x) * (1 + x)); }

// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
float half_growth(float x) {
  const float root = exp(abs(x) / 2);
  precise float product = root / 2 * root;
  return product;
}

float hyperbolic_sine(float x) {
  const float growth = exp_minus_one(abs(x));
  return with_sign_of(abs(x) < 10 ? (growth + growth / (growth + 1)) / 2 : half_growth(x), x);
}

float area_sine(float x) {
  const float a = abs(x);
  return with_sign_of(
      a < 1e4 ? log_one_plus(a + a * a / (1 + sqrt(1 + a * a))) : logarithm(a) + kLog2, x);
}

float area_cosine(float x) {
  if (x < 1) return NAN;
  return x < 1e4 ? log_one_plus(x - 1 + sqrt((x - 1) * (x + 1))) : logarithm(x) + kLog2;
}

float area_tangent(float x) {
  return abs(x) > 1 ? NAN : with_sign_of(log_one_plus(2 * abs(x) / (1 - abs(x))) / 2, x);
}

float error_function(float x) {
  if (abs(x) >= 0.75) return with_sign_of(1 - 2 * normal_tail(vec4(x * sqrt(2.0))).x, x);
  const float t = x * x;
  const float tail = 1.0 / 42 - t * (1.0 / 216 - t * (1.0 / 1320 - t / 9360));
  return 2 / sqrt(kPi) * x * (1 - t * (1.0 / 3 - t * (1.0 / 10 - t * tail)));
}

float apply_to_floats(int action, float a, float b, float c) {
  // Each is rounded by itself, as in PyTorch: a * b - b * a must be 0, and not an FMA's remainder.
  if (IS(kAdd) || IS(kSub) || IS(kMul)) {
    precise float result = action == kAdd ? a + b : action == kSub ? a - b : a * b;
    return result;
  }
  if (IS(kSin) || IS(kCos) || IS(kTan)) {
    const vec2 both = sine_and_cosine(a);
    return action == kSin ? both.x : action == kCos ? both.y : both.x / both.y;
  }
  if (IS(kAsin)) return angle_of(a, other_leg(a));
  if (IS(kAcos)) return angle_of(other_leg(a), a);
  if (IS(kAtan) || IS(kAtan2)) return angle_of(a, action == kAtan ? 1 : b);
  if (IS(kFloor)) return floor(a);
  if (IS(kCeil)) return ceil(a);
  if (IS(kRound)) return roundEven(a);
  if (IS(kTrunc)) return trunc(a);
  if (IS(kSqrt)) return square_root(a);
  if (IS(kRsqrt)) return a < 0 ? NAN : inversesqrt(a);
  if (IS(kExpm1)) return exp_minus_one(a);
  if (IS(kLog)) return logarithm(a);
  if (IS(kLog1p)) return log_one_plus(a);
  if (IS(kSinh)) return hyperbolic_sine(a);
  if (IS(kCosh)) return half_growth(a) + 0.25 / half_growth(a);
  if (IS(kAsinh)) return area_sine(a);
  if (IS(kAcosh)) return area_cosine(a);
  if (IS(kAtanh)) return area_tangent(a);
  if (IS(kErf)) return error_function(a);
  if (IS(kFloorDiv)) return floored_quotient(a, b);
  if (IS(kTruncDiv)) return trunc(quotient(a, b));
  if (IS(kMod)) return floored_rest(a, b);
  if (IS(kFmod)) return truncated_rest(a, b);
  if (IS(kPow)) return power(a, b);
  return apply_cheap(action, vec4(a), vec4(b), vec4(c)).x;
}
