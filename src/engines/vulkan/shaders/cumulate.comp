// Running sums. Each lane sums its stretch of a line, and then runs through it again, starting from
// the sums of the lanes before it.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "lanes.glsl"

layout(constant_id = 12) const int kType = kFloat32;

// A float sum keeps what its roundings lost, so that its error does not grow along the line.
struct Sum {
  Value value;
  float lost;
};

shared Sum stretch_sums[kThreads];

// Knuth's two-sum.
Sum add(Sum sum, Value term) {
  precise const float total = sum.value.real + term.real;
  precise const float taken = total - sum.value.real;
  precise const float lost = (sum.value.real - (total - taken)) + (term.real - taken);
  return Sum(Value(total, sum.value.whole + term.whole), is_finite(total) ? sum.lost + lost : 0);
}

void main() {
  if (group_index() >= the.groups) return;
  const Point point = own_point();
  const int line = ADDRESS(INPUT(0), point);
  const int begin = own_lane() * ceil_div(the.depth, kLanes);
  const int end = min(begin + ceil_div(the.depth, kLanes), the.depth);

  Sum sum = Sum(Value(0, Int(0)), 0);
  for (int k = begin; k < end; ++k) sum = add(sum, load_value(0, line + k * INPUT(0).step, kType));
  stretch_sums[thread_index()] = sum;
  barrier();
  if (!has_line()) return;

  sum = Sum(Value(0, Int(0)), 0);
  for (int back = own_lane(); back > 0; --back) {
    const Sum earlier = stretch_sums[thread_index() - back * kLaneDistance];
    sum = add(Sum(sum.value, sum.lost + earlier.lost), earlier.value);
  }
  for (int k = begin; k < end; ++k) {
    sum = add(sum, load_value(0, line + k * INPUT(0).step, kType));
    store_value(ADDRESS(OUTPUT, point) + k * OUTPUT.step,
                narrow(plus(sum.value, of_float(sum.lost)), kType), kType);
  }
}
