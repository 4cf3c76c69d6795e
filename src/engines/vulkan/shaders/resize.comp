// A weighted sum of pixels for each thread. The inner axes of input 0 are [z, y, x, 1].
//
// Inputs 1 to 3 are tables for x, y and z. A position's word there is the address of its first tap,
// and the next word is the end of its last. A tap is a coordinate and a weight.
#version 450
#include "operands.glsl"

#define EACH_TAP(tap, table)                                                \
  for (int tap = int(words##table[ADDRESS(INPUT(table), point)]),           \
           tap##_end = int(words##table[ADDRESS(INPUT(table), point) + 1]); \
       tap < tap##_end; tap += 2)

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  const int image = ADDRESS(INPUT(0), point);
  float total = 0;
  EACH_TAP (z, 3)
    EACH_TAP (y, 2) {
      float row = 0;
      EACH_TAP (x, 1) {
        const ivec4 pixel = ivec4(words1[x], words2[y], words3[z], 0);
        row += load_float(1, x + 1) * load_float(0, image + inner_product(pixel, INPUT(0).inner));
      }
      total += load_float(3, z + 1) * load_float(2, y + 1) * row;
    }
  output_words[ADDRESS(OUTPUT, point)] = floatBitsToUint(total);
}
