// For each row of an attention mask, three words: the first key that it shows, the end of the last,
// and the bits of `segment_of`. A workgroup takes one row.
#version 450
#include "operands.glsl"
#include "attention.glsl"

// A bias this far below another hides its key as surely as minus infinity does. Models often use
// the lowest float, and a query whose every key has that attends to them all.
const float kHiddenBelow = 1e37;

// The bits of the highest bias, or of -0 if that is lower. Those of higher floats count lower.
shared uint peak;
shared int begin;
shared int end;
shared uint segments;

float bias_at(int row, int key) { return load_float(0, row + key * INPUT(0).step); }

bool shows(float bias) {
  if (!is_finite(bias)) return !is_hidden(bias);
  return bias >= 0 || uintBitsToFloat(peak) - bias < kHiddenBelow;
}

void main() {
  if (group_index() >= the.groups) return;
  const Point point = locate(group_index());
  const int row = ADDRESS(INPUT(0), point);
  uint own_peak = floatBitsToUint(kLowest);
  int own_begin = the.k_size;
  int own_end = 0;
  uint own_segments = 0;
  if (thread_index() == 0) peak = own_peak, begin = own_begin, end = own_end, segments = 0;
  barrier();

  for (int key = thread_index(); key < the.k_size; key += kThreads)
    own_peak = min(own_peak, floatBitsToUint(bias_at(row, key)));
  atomicMin(peak, max(own_peak, 0x80000000u));
  barrier();

  for (int key = thread_index(); key < the.k_size; key += kThreads) {
    if (!shows(bias_at(row, key))) continue;
    own_begin = min(own_begin, key);
    own_end = key + 1;
    own_segments |= 1u << segment_of(key);
  }
  atomicMin(begin, own_begin);
  atomicMax(end, own_end);
  atomicOr(segments, own_segments);
  barrier();

  if (thread_index() > 0) return;
  const int at = ADDRESS(OUTPUT, point);
  output_words[at] = begin, output_words[at + 1] = end, output_words[at + 2] = segments;
}
