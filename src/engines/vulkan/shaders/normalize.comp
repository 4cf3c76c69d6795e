// Softmax and norms along a line. A norm's scale and shift are inputs 1 and 2.
#version 450
#include "operands.glsl"
#include "lanes.glsl"

// A norm, or as `prim::Softmax` lists them.
const int kSoftmax = 0, kSafeSoftmax = 1, kLogSoftmax = 2;
layout(constant_id = 12) const int kKind = kSoftmax;

shared float entries[kThreads];

void add(int other) { entries[thread_index()] += entries[other]; }
void keep_larger(int other) {
  entries[thread_index()] = max(entries[thread_index()], entries[other]);
}

float over_lanes(float own, bool takes_largest) {
  entries[thread_index()] = own;
  if (takes_largest) {
    MERGE_LANES(keep_larger)
  } else {
    MERGE_LANES(add)
  }
  barrier();
  const float merged = entries[thread_index() - own_lane() * kLaneDistance];
  barrier();
  return merged;
}

vec4 four_of(int number, Point point, int k) {
  return load_four(number, ADDRESS(INPUT(number), point) + k * INPUT(number).step, the.k_size - k);
}

// Which of the four elements from k on lie in the line.
bvec4 exist(int k) { return lessThan(k + ivec4(0, 1, 2, 3), ivec4(the.k_size)); }

#define EACH_FOUR(k) for (int k = 4 * own_lane(); k < the.k_size; k += 4 * kLanes)

void store(Point point, int k, vec4 four) {
  if (has_line()) store_four(ADDRESS(OUTPUT, point) + k * OUTPUT.step, the.k_size - k, four);
}

// Which of them a softmax counts.
bvec4 are_visible(vec4 four, int k) { return mix(bvec4(false), not(is_hidden(four)), exist(k)); }

// Their shares of a softmax, before division.
vec4 shares_of(vec4 four, int k, float peak) {
  const bvec4 visible = are_visible(four, k);
  return mix(vec4(0), exp(mix(vec4(peak), four, visible) - peak), visible);
}

void softmax(Point point) {
  vec4 peaks = vec4(kLowest);
  EACH_FOUR (k) {
    const vec4 four = four_of(0, point, k);
    peaks = max(peaks, mix(peaks, four, are_visible(four, k)));
  }
  const float peak = over_lanes(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)), true);
  vec4 totals = vec4(0);
  EACH_FOUR (k) totals += shares_of(four_of(0, point, k), k, peak);
  const float total = over_lanes(dot(totals, vec4(1)), false);
  EACH_FOUR (k) {
    const vec4 four = four_of(0, point, k);
    vec4 result = vec4(kKind == kSafeSoftmax && !is_nan(total) ? 0 : NAN);
    if (!is_nan(total) && total != 0) {
      precise const vec4 shifted = four - peak;
      result = kKind == kLogSoftmax ? mix(shifted - log(total), four, is_hidden(four))
                                    : shares_of(four, k, peak) / total;
    }
    store(point, k, result);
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
    const vec4 centered = mix(vec4(0), four_of(0, point, k) - mean, exist(k));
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
