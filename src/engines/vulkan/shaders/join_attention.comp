// Joins the splits of an attention, one element to a thread. The inner axis of each input is the
// split: input 0 has the sums, 1 the running maxima and 2 the denominators.
#version 450
#include "operands.glsl"
#include "attention.glsl"

float of_split(int number, Point point, int split) {
  return load_float(number, ADDRESS(INPUT(number), point) + split * INPUT(number).step);
}

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  float row_max = kLowest;
  for (int split = 0; split < the.splits; ++split)
    row_max = max(row_max, of_split(1, point, split));
  float sum = 0;
  float denominator = 0;
  for (int split = 0; split < the.splits; ++split) {
    const float rescale = weight_of(of_split(1, point, split), row_max);
    sum += rescale * of_split(0, point, split);
    denominator += rescale * of_split(2, point, split);
  }
  output_words[ADDRESS(OUTPUT, point)] = floatBitsToUint(normalized(vec4(sum), denominator).x);
}
