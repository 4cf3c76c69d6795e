// Division that is exact where the quotient is.

// a - q * b, without rounding the product: halves of 12 bits multiply exactly.
float residual(float a, float q, float b) {
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(q, b)) & 0xFFFFF000u);
  precise vec2 low = vec2(q, b) - high;
  precise float rest = a - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
  return rest;
}

// A GPU's 6 / 3 can be just under 2, which a later floor would make 1. One Newton step fixes that.
float quotient(float a, float b) {
  const float rough = a / b;
  precise float better = rough + residual(a, rough, b) / b;
  return is_finite(better) && rough != 0 ? better : rough;
}

vec4 quotient(vec4 a, vec4 b) {
  return vec4(quotient(a.x, b.x), quotient(a.y, b.y), quotient(a.z, b.z), quotient(a.w, b.w));
}
