// For each place that a scatter's indices address, finds the last of them that does. A thread takes
// one index, and counter 0 is its number. A first dispatch clears just those places, so neither
// takes longer for a larger tensor.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "indices.glsl"

layout(constant_id = 13) const bool kClears = false;

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  ivec4 coordinates;
  if (!resolve(point, coordinates)) return;
  const int at = ADDRESS(OUTPUT, point) + inner_product(coordinates, OUTPUT.inner);
  if (kClears) {
    atomicExchange(output_words[at], 0u);
  } else {
    atomicMax(output_words[at], uint(ADDRESS(COUNTER(0), point)));
  }
}
