// Division that is exact where the quotient is.

// a - q * b, without rounding the product: halves of 12 bits multiply exactly.
float residual(float a, float q, float b) {
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(q, b)) & 0xFFFFF000u);
  precise vec2 low = vec2(q, b) - high;
  precise float rest = a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
  return rest;
}

// Below this, the low products of a residual are subnormal, and may be flushed.
const float kSmallestRefined = 1.0 / 4294967296.0 / 4294967296.0 / 4294967296.0;

// The power of two that brings x near 1, without carrying it across.
float normalizer(float x) {
  const int exponent = floatBitsToInt(x) >> 23 & 0xFF;
  return intBitsToFloat((exponent < 127 ? 253 - exponent : max(254 - exponent, 1)) << 23);
}

// A GPU multiplies by a rough reciprocal, which is 0 for a divisor over 2^126, so both operands are
// scaled first. Its 6 / 3 can also be just under 2, which a later floor would make 1. One Newton
// step fixes that.
float quotient(float a, float b) {
  precise const vec2 scaled = vec2(a, b) * normalizer(b);
  precise const float reciprocal = 1 / scaled.y;
  precise const float rough = scaled.x * reciprocal;
  precise const float better = rough + residual(scaled.x, rough, scaled.y) * reciprocal;
  return is_finite(better) && abs(rough) >= kSmallestRefined ? better : rough;
}

vec4 quotient(vec4 a, vec4 b) {
  return vec4(quotient(a.x, b.x), quotient(a.y, b.y), quotient(a.z, b.z), quotient(a.w, b.w));
}
