// Rounding to nearest, and halves to even. A device's own conversion may truncate instead.

vec4 drop_low_bits(vec4 x, uint count) {
  const uvec4 bits = floatBitsToUint(x);
  const uvec4 rounded = bits + ((1u << (count - 1u)) - 1u) + (bits >> count & 1u);
  return mix(uintBitsToFloat(rounded >> count << count), x, is_nan(x));
}

// The results are float16 values, so converting them is exact in every rounding mode.
vec4 round_to_half(vec4 x) {
  const float step = 1.0 / 16777216;  // Between subnormals.
  const bvec4 is_subnormal = lessThan(abs(x), vec4(1024 * step));
  const vec4 near = mix(drop_low_bits(x, 13u), roundEven(x * 16777216) * step, is_subnormal);
  const uvec4 infinity = floatBitsToUint(x) & 0x80000000u | floatBitsToUint(INFINITY);
  const bvec4 overflows = greaterThanEqual(abs(x), vec4(65520));
  return uintBitsToFloat(mix(floatBitsToUint(near), infinity, overflows));
}
