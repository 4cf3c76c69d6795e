// Reads one element of input 0 for each thread. Its inner axes are those that the indices address.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "indices.glsl"

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  ivec4 coordinates;
  if (!resolve(point, coordinates)) return;
  const int at = ADDRESS(INPUT(0), point) + inner_product(coordinates, INPUT(0).inner);
  store_value(ADDRESS(OUTPUT, point), load_value(0, at, kType), kType);
}
