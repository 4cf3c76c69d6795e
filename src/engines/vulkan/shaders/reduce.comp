// Reduces each line to one element. A line may be a chunk of a longer one: counter 0 is where in
// that it begins. A mean is a sum, divided by `the.scale`.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "sums.glsl"
#include "lanes.glsl"
#include "division.glsl"

// As `prim::Reduce` lists them.
const int kSum = 0, kMean = 1, kProduct = 2, kSmallest = 3, kLargest = 4;
layout(constant_id = 12) const int kKind = kSum;
layout(constant_id = 13) const bool kGivesPosition = false;
layout(constant_id = 14) const int kType = kFloat32;
layout(constant_id = 15) const int kResultType = kFloat32;

// A position of -1 stands for no element yet.
struct Tally {
  Value value;
  int position;
  float lost;  // As in a `Sum`.
};

shared int shared_positions[kThreads];

void share(Tally tally) {
  share(Sum(tally.value, tally.lost));
  shared_positions[thread_index()] = tally.position;
}

Tally tally_of(int thread) {
  const Sum sum = sum_of(thread);
  return Tally(sum.value, shared_positions[thread], sum.lost);
}

// NaN beats all.
bool beats(Value a, Value b) {
  if (!is_float(kType)) return kKind == kLargest ? a.whole > b.whole : a.whole < b.whole;
  return !is_nan(b.real) &&
         (is_nan(a.real) || (kKind == kLargest ? a.real > b.real : a.real < b.real));
}

Tally merge(Tally a, Tally b) {
  if (kKind <= kMean) {
    const Sum sum = add(Sum(a.value, a.lost), Sum(b.value, b.lost));
    return Tally(sum.value, 0, sum.lost);
  }
  if (kKind == kProduct)
    return Tally(Value(a.value.real * b.value.real, a.value.whole * b.value.whole), 0, 0);
  if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
  const bool comes_first = b.position < a.position && !beats(a.value, b.value);
  return comes_first || beats(b.value, a.value) ? b : a;
}

void absorb(int other) { share(merge(tally_of(thread_index()), tally_of(other))); }

void main() {
  if (group_index() >= the.groups) return;
  const Point point = own_point();
  const int line = ADDRESS(INPUT(0), point);
  const int length = min(the.chunk, the.k_size - ADDRESS(COUNTER(0), point));

  Tally tally = Tally(kKind == kProduct ? Value(1, Int(1)) : Value(0, Int(0)), -1, 0);
  // Four at a time, so that their loads wait together.
  for (int first = own_lane(); first < length; first += 4 * kLanes) {
    [[unroll]] for (int k = 0; k < 4; ++k) {
      const int position = first + k * kLanes;
      const Value value = load_value(0, line + min(position, length - 1) * INPUT(0).step, kType);
      if (position < length) tally = merge(tally, Tally(value, position, 0));
    }
  }
  share(tally);
  MERGE_LANES(absorb)
  if (own_lane() != 0 || !has_line()) return;

  tally = tally_of(thread_index());
  const int at = ADDRESS(OUTPUT, point);
  if (kGivesPosition) {
    store_value(at, of_int(Int(tally.position)), kInt64);
    return;
  }
  if (kKind <= kMean) tally.value = total_of(Sum(tally.value, tally.lost));
  if (kKind == kMean) tally.value.real = quotient(tally.value.real, the.scale);
  store_value(at, narrow(tally.value, kResultType), kResultType);
}
