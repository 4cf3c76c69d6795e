// Flash attention for a block of queries, with an online softmax over blocks of keys.
//
// The outer loops are the batch and the key heads. The rows are the queries of all heads that share
// a key head (GQA), so queries, mask and output have the inner axes [head, query, ...]. If the keys
// are split, each split stores its sums undivided, and then the running max and denominator of its
// softmax.
//
// A workgroup reads only the range of keys that some row of it sees, and its splits divide that.
// It skips the blocks in the range's wider gaps, as between attention sinks and a window.
#version 450
#include "operands.glsl"
#include "attention.glsl"

layout(constant_id = 10) const int kHeadDim = 64;
layout(constant_id = 11) const int kValueDim = 64;
layout(constant_id = 12) const int kRowsEach = 2;
layout(constant_id = 13) const int kKeysEach = 4;
layout(constant_id = 14) const int kPitch = 17;  // Odd, and at least the quads of a key or value.
layout(constant_id = 15) const bool kIsSplit = false;
layout(constant_id = 17) const bool kHasRanges = false;

const int kQueries = 0, kKeys = 1, kValues = 2, kMask = 3;
const int kRanges = 4;  // From visible_keys.comp.

// This many threads share a row: first its keys, and then the quads of its result.
const int kLanes = kAttentionLanes;
const int kBlockRows = kThreads / kLanes * kRowsEach;
const int kBlockKeys = kLanes * kKeysEach;
const int kHeadQuads = (kHeadDim + 3) / 4;
const int kValueQuads = (kValueDim + 3) / 4;
const int kQuadsEach = (kValueQuads + kLanes - 1) / kLanes;
const int kFetches = (kBlockKeys * kPitch + kThreads - 1) / kThreads;

shared vec4 queries[kBlockRows * kHeadQuads];
shared vec4 block[kBlockKeys * kPitch];          // Keys and values take turns.
shared vec4 probabilities[kBlockRows * kLanes];  // Each thread's, before division.
shared float per_lane[kBlockRows * kLanes];

vec4 fetched[kFetches];

void fetch_block(int number, int head, int first, int end, int length) {
  const int quads = (length + 3) / 4;
  [[unroll]] for (int k = 0; k * kThreads < kBlockKeys * quads; ++k) {
    int key = k * kThreads + thread_index();
    const int element = 4 * peel(key, quads);
    const int at = head + (first + key) * INPUT(number).inner.x + element * INPUT(number).step;
    fetched[k] =
        load_four(number, at, key < kBlockKeys && first + key < end ? length - element : 0);
  }
}

void share_block(int quads) {
  [[unroll]] for (int k = 0; k * kThreads < kBlockKeys * quads; ++k) {
    int key = k * kThreads + thread_index();
    const int quad = peel(key, quads);
    if (key < kBlockKeys) block[key * kPitch + quad] = fetched[k];
  }
}

// Rows past the end repeat the last one.
int row_offset(ivec4 strides, int row) {
  int head = min(row, the.rows - 1);
  const int query = peel(head, the.positions.x);
  return head * strides.y + query * strides.x;
}

struct VisibleKeys {
  int begin;
  int end;
  uint segments;
};

// All threads load the same words, so that the loop over these keys, which has barriers, is
// uniform.
VisibleKeys visible_keys(Point point, int first_row) {
  if (!kHasRanges) return VisibleKeys(0, the.k_size, ~0u);
  VisibleKeys keys = VisibleKeys(the.k_size, 0, 0u);
  for (int row = first_row; row < min(first_row + kBlockRows, the.rows); ++row) {
    const int at = ADDRESS(INPUT(kRanges), point) + row_offset(INPUT(kRanges).inner, row);
    keys.begin = min(keys.begin, int(load_word(kRanges, at)));
    keys.end = max(keys.end, int(load_word(kRanges, at + 1)));
    keys.segments |= load_word(kRanges, at + 2);
  }
  keys.begin = min(keys.begin, keys.end);
  return keys;
}

// The first block from `first` on that meets one of the segments. It is past `end` if none does.
int next_block(int first, int end, uint segments) {
  for (; kHasRanges && first < end; first += kBlockKeys) {
    const int from = segment_of(first);
    const int to = segment_of(min(first + kBlockKeys, end) - 1);
    if ((segments >> from << from << (31 - to)) != 0) break;
  }
  return first;
}

void main() {
  if (group_index() >= the.groups) return;
  int index = group_index();
  const int first_row = peel(index, ceil_div(the.rows, kBlockRows)) * kBlockRows;
  const int split = peel(index, the.splits);
  const Point point = locate(index);
  const VisibleKeys visible = visible_keys(point, first_row);
  const int chunk = ceil_div(visible.end - visible.begin, the.splits * kBlockKeys) * kBlockKeys;
  const int end = min(visible.begin + (split + 1) * chunk, visible.end);
  const int begin = next_block(visible.begin + split * chunk, end, visible.segments);
  const int keys = ADDRESS(INPUT(kKeys), point);
  const int values = ADDRESS(INPUT(kValues), point);
  int own_rows = thread_index();
  const int lane = peel(own_rows, kLanes);
  own_rows *= kRowsEach;

  fetch_block(kKeys, keys, begin, end, kHeadDim);
  for (int k = thread_index(); k < kBlockRows * kHeadQuads; k += kThreads) {
    int row = k;
    const int element = 4 * peel(row, kHeadQuads);
    const int at =
        ADDRESS(INPUT(kQueries), point) + row_offset(INPUT(kQueries).inner, first_row + row);
    queries[k] = load_four(kQueries, at + element * INPUT(kQueries).step, kHeadDim - element);
  }

  int masks[kRowsEach];
  float running_max[kRowsEach];
  float denominators[kRowsEach];  // Of this lane's keys.
  vec4 sums[kRowsEach * kQuadsEach];
  [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
    masks[r] =
        ADDRESS(INPUT(kMask), point) + row_offset(INPUT(kMask).inner, first_row + own_rows + r);
    running_max[r] = kLowest;
    denominators[r] = 0;
  }
  [[unroll]] for (int k = 0; k < kRowsEach * kQuadsEach; ++k) { sums[k] = vec4(0); }

  for (int first = begin; first < end;) {
    share_block(kHeadQuads);
    barrier();
    fetch_block(kValues, values, first, end, kValueDim);

    bvec4 shown[kRowsEach];
    vec4 biases[kRowsEach];
    vec4 scores[kRowsEach];
    [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
      shown[r] = bvec4(false);
      biases[r] = scores[r] = vec4(0);
      [[unroll]] for (int k = 0; k < kKeysEach; ++k) {
        const int key = first + k * kLanes + lane;
        const float bias = key < end ? load_float(kMask, masks[r] + key * INPUT(kMask).step) : 0;
        shown[r][k] = key < end && !is_hidden(bias);
        biases[r][k] = shown[r][k] ? bias : 0;
      }
    }
    for (int quad = 0; quad < kHeadQuads; ++quad) {
      mat4 own_keys = mat4(0);
      [[unroll]] for (int k = 0; k < kKeysEach; ++k) {
        own_keys[k] = block[(k * kLanes + lane) * kPitch + quad];
      }
      [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
        scores[r] += queries[(own_rows + r) * kHeadQuads + quad] * own_keys;
      }
    }
    [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
      scores[r] = mix(vec4(kLowest), scores[r] * the.scale + biases[r], shown[r]);
      per_lane[(own_rows + r) * kLanes + lane] =
          max(max(scores[r].x, scores[r].y), max(scores[r].z, scores[r].w));
    }
    barrier();

    share_block(kValueQuads);
    [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
      float row_max = running_max[r];
      for (int k = 0; k < kLanes; ++k)
        row_max = max(row_max, per_lane[(own_rows + r) * kLanes + k]);
      const float rescale = weight_of(running_max[r], row_max);
      vec4 probability = vec4(0);
      [[unroll]] for (int k = 0; k < kKeysEach; ++k) {
        probability[k] = shown[r][k] ? weight_of(scores[r][k], row_max) : 0;
      }
      probabilities[(own_rows + r) * kLanes + lane] = probability;
      running_max[r] = row_max;
      denominators[r] = denominators[r] * rescale + dot(probability, vec4(1));
      [[unroll]] for (int q = 0; q < kQuadsEach; ++q) { sums[r * kQuadsEach + q] *= rescale; }
    }
    barrier();
    first = next_block(first + kBlockKeys, end, visible.segments);
    if (first < end) fetch_block(kKeys, keys, first, end, kHeadDim);

    for (int other = 0; other < kLanes; ++other) {
      [[unroll]] for (int q = 0; q < kQuadsEach; ++q) {
        const int quad = min(q * kLanes + lane, kValueQuads - 1);
        mat4 own_values = mat4(0);
        [[unroll]] for (int k = 0; k < kKeysEach; ++k) {
          own_values[k] = block[(k * kLanes + other) * kPitch + quad];
        }
        [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
          sums[r * kQuadsEach + q] += own_values * probabilities[(own_rows + r) * kLanes + other];
        }
      }
    }
    barrier();
  }

  [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
    per_lane[(own_rows + r) * kLanes + lane] = denominators[r];
  }
  barrier();
  [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
    const int row = first_row + own_rows + r;
    if (row >= the.rows) continue;
    float denominator = 0;
    for (int k = 0; k < kLanes; ++k) denominator += per_lane[(own_rows + r) * kLanes + k];
    const int at = ADDRESS(OUTPUT, point) + split * OUTPUT.inner.z + row_offset(OUTPUT.inner, row);
    [[unroll]] for (int q = 0; q < kQuadsEach; ++q) {
      const int element = 4 * (q * kLanes + lane);
      const vec4 sum = sums[r * kQuadsEach + q];
      if (element < kValueDim)
        store_four(at + element, kValueDim - element,
                   kIsSplit ? sum : normalized(sum, denominator));
    }
    if (kIsSplit && lane == 0)
      store_four(at + 4 * kValueQuads, 4, vec4(running_max[r], denominator, 0, 0));
  }
}
