// Running sums. Each lane sums its segment of a line, and then runs through it again, starting from
// the sums of the lanes before it.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "sums.glsl"
#include "lanes.glsl"

layout(constant_id = 12) const int kType = kFloat32;

void main() {
  if (group_index() >= the.groups) return;
  const Point point = own_point();
  const int line = ADDRESS(INPUT(0), point);
  const int begin = own_lane() * ceil_div(the.k_size, kLanes);
  const int end = min(begin + ceil_div(the.k_size, kLanes), the.k_size);

  Sum sum = Sum(Value(0, Int(0)), 0);
  for (int k = begin; k < end; ++k) sum = add(sum, load_value(0, line + k * INPUT(0).step, kType));
  share(sum);
  barrier();
  if (!has_line()) return;

  sum = Sum(Value(0, Int(0)), 0);
  for (int back = own_lane(); back > 0; --back) {
    sum = add(sum, sum_of(thread_index() - back * kLaneDistance));
  }
  for (int k = begin; k < end; ++k) {
    sum = add(sum, load_value(0, line + k * INPUT(0).step, kType));
    store_value(ADDRESS(OUTPUT, point) + k * OUTPUT.step, narrow(total_of(sum), kType), kType);
  }
}
