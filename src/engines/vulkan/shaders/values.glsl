// Elements of any dtype. Shaders that use them are built twice, since not all devices have int64.
#ifdef WITH_INT64
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#define Int int64_t
const int kIntBits = 64;
#else
#define Int int
const int kIntBits = 32;
#endif
#include "rounding.glsl"

// As `DType` lists them.
const int kBool = 0, kUInt8 = 1, kInt8 = 2, kInt16 = 3, kInt32 = 4, kInt64 = 5, kFloat16 = 6,
          kBFloat16 = 7, kFloat32 = 8;

// The dtype, which is a constant, tells which half is in use.
struct Value {
  float real;
  Int whole;
};

bool is_float(int dtype) { return dtype >= kFloat16; }
Value of_float(float x) { return Value(x, Int(0)); }
Value of_int(Int x) { return Value(0, x); }
Value of_bool(bool x) { return Value(0, Int(x ? 1 : 0)); }

Value from_words(uint low, uint high, int dtype) {
#ifdef WITH_INT64
  if (dtype == kInt64) return of_int(packInt2x32(ivec2(low, high)));
#endif
  return Value(uintBitsToFloat(low), Int(int(low)));
}

Value load_value(int number, int at, int dtype) {
  if (dtype != kInt64) return from_words(load_word(number, at), 0u, dtype);
  return from_words(load_word(number, 2 * at), load_word(number, 2 * at + 1), dtype);
}

Value load_output(int at, int dtype) {
  if (dtype != kInt64) return from_words(output_words[at], 0u, dtype);
  return from_words(output_words[2 * at], output_words[2 * at + 1], dtype);
}

void store_value(int at, Value value, int dtype) {
  if (dtype != kInt64) {
    output_words[at] = is_float(dtype) ? floatBitsToUint(value.real) : uint(value.whole);
    return;
  }
  output_words[2 * at] = uint(value.whole);
  output_words[2 * at + 1] = uint(value.whole >> 31 >> 1);
}

// The nearest float of the dtype, or the low bits of an integer.
Value narrow(Value x, int dtype) {
  switch (dtype) {
    case kBool: return of_bool(x.whole != 0);
    case kUInt8: return of_int(x.whole & 0xFF);
    case kInt8: return of_int(Int(int(x.whole) << 24 >> 24));
    case kInt16: return of_int(Int(int(x.whole) << 16 >> 16));
    case kInt32: return of_int(Int(int(x.whole)));
    case kFloat16: return of_float(round_to_half(vec4(x.real)).x);
    case kBFloat16: return of_float(drop_low_bits(vec4(x.real), 16u).x);
  }
  return x;
}

Value plus(Value a, Value b) { return Value(a.real + b.real, a.whole + b.whole); }
