// The two operands of a GEMM, read four elements of K at a time.
//
// The left one is input 0. Its rows are the positions of a window, and K runs over that window's
// taps and channels, so a convolution needs no im2col. A plain matrix has no spatial axes. The
// right one is input 1, with the inner axes [column, K].
#include "windows.glsl"

layout(constant_id = 20) const bool kRightIsHalf = false;
INPUT_BINDING(1) buffer Halves { uvec2 right_halves[]; };

// A quantized column is 16-byte vectors of signed weights, from the low bits up, and then for each
// group a scale and perhaps a zero point.
layout(constant_id = 30) const int kRightBits = 0;   // 0 if it is not quantized.
layout(constant_id = 31) const int kRightGroup = 0;  // The group size, or 0 for one group.
layout(constant_id = 32) const bool kRightHasZeroPoints = false;
layout(constant_id = 33) const bool kRightIsUneven = false;  // As in `prim::Unpack`.
// The weights of a vector that always share a group.
layout(constant_id = 34) const int kRightRun = 4;
INPUT_BINDING(1) buffer Vectors { uvec4 right_vectors[]; };

const int kVectorWeights = 128 / (kRightBits > 0 ? kRightBits : 32);

// Rows and columns past the end repeat the last one. Their results are never stored.
Window left_row(Point point, int row) {
  return window_at(ADDRESS(INPUT(0), point), min(row, the.rows - 1));
}

int right_column(Point point, int column) {
  return ADDRESS(INPUT(1), point) + min(column, the.columns - 1) * INPUT(1).inner.x;
}

// Where an element of K lies in any window.
struct Element {
  ivec3 tap;
  int channel;
  bool exists;
};

Element element_at(int k_index) {
  const bool exists = k_index < the.k_size;
  if (kSizeX * kSizeY * kSizeZ == 1) return Element(ivec3(0), k_index, exists);
  const int channel = peel(k_index, the.by_channels);
  return Element(tap_offset(k_index), channel, exists);
}

vec4 load_left(Window row, int first) {
  if (is_in_quads(kFirstInput)) {
    const Element element = element_at(first);
    const ivec3 pixel = row.corner + element.tap;
    return element.exists && is_in_image(pixel)
               ? quads0[pixel_address(row, pixel, element.channel) >> 2]
               : vec4(0);
  }
  vec4 four = vec4(0);
  [[unroll]] for (int k = 0; k < 4; ++k) {
    const Element element = element_at(first + k);
    const ivec3 pixel = row.corner + element.tap;
    if (element.exists && is_in_image(pixel))
      four[k] = uintBitsToFloat(words0[pixel_address(row, pixel, element.channel)]);
  }
  return four;
}

int right_vector_count() { return ceil_div(the.k_size, kVectorWeights); }

// The bits of the scale and of the zero point that a weight has.
uvec2 load_group(int column, int k_index) {
  const int group = kRightGroup > 0 ? int(uint(k_index) / uint(kRightGroup)) : 0;
  const int at = column + 4 * right_vector_count() + (kRightHasZeroPoints ? 2 * group : group);
  return uvec2(words1[at], kRightHasZeroPoints ? words1[at + 1] : 0);
}

// The four weights from a bit of a word on, yet to be scaled.
vec4 levels_at(uint word, int bit, float zero_point) {
  vec4 levels;
  [[unroll]] for (int k = 0; k < 4; ++k) {
    levels[k] = bitfieldExtract(int(word), bit + k * kRightBits, kRightBits);
  }
  if (kRightIsUneven) levels *= abs(levels) * 0.5 + 4.5;
  return kRightHasZeroPoints ? levels - zero_point : levels;
}

// The word with four weights, the scale, the zero point, and where in that word the weights start.
uvec4 load_quantized(int column, int first) {
  if (first >= the.k_size) return uvec4(0);
  const int bit = first * kRightBits;
  return uvec4(words1[column + (bit >> 5)], load_group(column, first), bit & 31);
}

// Quantized and float16 weights stay packed, so that a thread need not wait for the load until it
// unpacks them.
uvec4 load_right(int column, int first) {
  if (kRightBits > 0) return load_quantized(column, first);
  if (kRightIsHalf)
    return uvec4(first < the.k_size ? right_halves[(column + first) >> 2] : uvec2(0), 0, 0);
  return floatBitsToUint(load_four(1, column + first * INPUT(1).step, the.k_size - first));
}

vec4 unpack_right(uvec4 loaded) {
  if (kRightBits > 0) {
    return levels_at(loaded.x, int(loaded.w), uintBitsToFloat(loaded.z)) *
           uintBitsToFloat(loaded.y);
  }
  return kRightIsHalf ? vec4(unpackHalf2x16(loaded.x), unpackHalf2x16(loaded.y))
                      : uintBitsToFloat(loaded);
}
