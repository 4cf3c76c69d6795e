// Writes one element of input 0 for each thread. The output's inner axes are those that the indices
// address. Counter 0 is the thread's place among the indices, which are contiguous.
//
// Of the threads whose indices are equal, the last does the work of all, which gives the same
// result on every run. The input after the indices says which that is.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "indices.glsl"

layout(constant_id = 13) const bool kAdds = false;
layout(constant_id = 14) const bool kMayRepeat = false;

const int kLastWriters = 1 + kIndices;

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  const int own = ADDRESS(COUNTER(0), point);
  ivec4 coordinates;
  if (!resolve(point, coordinates)) return;
  if (kMayRepeat) {
    const int at =
        ADDRESS(INPUT(kLastWriters), point) + inner_product(coordinates, INPUT(kLastWriters).inner);
    if (load_word(kLastWriters, at) != uint(own)) return;
  }

  const int from = ADDRESS(INPUT(0), point);
  const int to = ADDRESS(OUTPUT, point) + inner_product(coordinates, OUTPUT.inner);
  Value value = kAdds ? load_output(to, kType) : load_value(0, from, kType);
  for (int ahead = -own; kAdds && ahead <= 0; ++ahead) {
    if (leads_to(point, ahead, coordinates))
      value = narrow(plus(value, load_value(0, from + ahead * INPUT(0).step, kType)), kType);
  }
  store_value(to, value, kType);
}
