// Softmax and norms along a line. A norm's scale and shift are inputs 1 and 2.
#version 450
#include "operands.glsl"
#include "lanes.glsl"

// A norm, or as `prim::Softmax` lists them.
const int kSoftmax = 0, kSafeSoftmax = 1, kLogSoftmax = 2;
layout(constant_id = 12) const int kKind = kSoftmax;

shared float entries[kThreads];

float add(float a, float b) { return a + b; }

float over_lanes(float own, bool takes_largest) {
  entries[thread_index()] = own;
  if (takes_largest) {
    MERGE_LANES(entries, max)
  } else {
    MERGE_LANES(entries, add)
  }
  barrier();
  const float merged = entries[thread_index() - own_lane() * kLaneDistance];
  barrier();
  return merged;
}

vec4 four_of(int number, Point point, int k) {
  return load_four(number, ADDRESS(INPUT(number), point) + k * INPUT(number).step, the.k_size - k);
}

// Replaces the elements that lie past the end of the line.
vec4 or_else(vec4 four, int k, float filler) {
  return mix(vec4(filler), four, lessThan(k + ivec4(0, 1, 2, 3), ivec4(the.k_size)));
}

#define EACH_FOUR(k) for (int k = 4 * own_lane(); k < the.k_size; k += 4 * kLanes)

void store(Point point, int k, vec4 four) {
  if (has_line()) store_four(ADDRESS(OUTPUT, point) + k * OUTPUT.step, the.k_size - k, four);
}

void softmax(Point point) {
  vec4 maxima = vec4(-INFINITY);
  EACH_FOUR (k) maxima = max(maxima, or_else(four_of(0, point, k), k, -INFINITY));
  const float row_max = over_lanes(max(max(maxima.x, maxima.y), max(maxima.z, maxima.w)), true);
  const float base = softmax_base(row_max);
  vec4 totals = vec4(0);
  EACH_FOUR (k) totals += or_else(exp(four_of(0, point, k) - base), k, 0);
  const float total = over_lanes(dot(totals, vec4(1)), false);
  EACH_FOUR (k) {
    const vec4 x = four_of(0, point, k) - base;
    const vec4 result = kKind == kLogSoftmax ? x - log(total) : exp(x) / total;
    const float otherwise = kKind == kSafeSoftmax && !is_nan(total) ? 0 : NAN;
    store(point, k, !is_nan(total) && total != 0 ? result : vec4(otherwise));
  }
}

// `the.scale` is epsilon.
void norm(Point point) {
  float mean = 0;
  if (kKind == kLayerNorm) {
    vec4 sums = vec4(0);
    EACH_FOUR (k) sums += four_of(0, point, k);
    mean = over_lanes(dot(sums, vec4(1)), false) / float(the.k_size);
  }
  // What the deviations do not add up to is the mean's rounding error, which in a flat line would
  // pass for its variance.
  vec4 deviations = vec4(0);
  vec4 squares = vec4(0);
  EACH_FOUR (k) {
    const vec4 centered = or_else(four_of(0, point, k) - mean, k, 0);
    deviations += centered;
    squares += centered * centered;
  }
  const float error =
      kKind == kLayerNorm ? over_lanes(dot(deviations, vec4(1)), false) / float(the.k_size) : 0;
  const float mean_square = over_lanes(dot(squares, vec4(1)), false) / float(the.k_size);
  const float variance = error * error > mean_square ? 0 : mean_square - error * error;
  const float factor = inversesqrt(variance + the.scale);
  EACH_FOUR (k) {
    precise const vec4 centered = four_of(0, point, k) - mean - error;
    store(point, k, centered * factor * four_of(1, point, k) + four_of(2, point, k));
  }
}

void main() {
  if (group_index() >= the.groups) return;
  if (kKind < kLayerNorm) {
    softmax(own_point());
  } else {
    norm(own_point());
  }
}
