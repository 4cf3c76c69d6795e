// GEMV: a matmul of very few rows, whose time is that of reading the right operand once.
// kLanes threads split K for four columns.
#version 450
#include "operands.glsl"
#include "epilogue.glsl"
#include "factors.glsl"

layout(constant_id = 21) const int kRows = 1;
layout(constant_id = 22) const int kLanes = 32;

shared vec4 partial_sums[kRows * kThreads];

int columns[4];
Window rows[kRows];
vec4 sums[kRows];

// Two quads at a time, so that more loads are in flight.
void multiply_floats(int lane) {
  for (int first = 4 * lane; first < the.k_size; first += 8 * kLanes) {
    [[unroll]] for (int round = 0; round < 2; ++round) {
      const int k_index = first + round * 4 * kLanes;
      mat4 weights;
      [[unroll]] for (int k = 0; k < 4; ++k) {
        weights[k] = unpack_right(load_right(columns[k], k_index));
      }
      [[unroll]] for (int r = 0; r < kRows; ++r) {
        sums[r] += load_left(rows[r], k_index) * weights;
      }
    }
  }
}

// Adds the `kRightRun` weights from `start` on in each column's vector, which begins at `first`.
void multiply_run(uvec4 vectors[4], int first, int start) {
  vec4 scales;
  vec4 zero_points;
  [[unroll]] for (int k = 0; k < 4; ++k) {
    const vec2 group = uintBitsToFloat(load_group(columns[k], min(first + start, the.k_size - 1)));
    scales[k] = group.x, zero_points[k] = group.y;
  }
  vec4 unscaled[kRows];
  [[unroll]] for (int r = 0; r < kRows; ++r) { unscaled[r] = vec4(0); }
  [[unroll]] for (int quad = 0; quad < kRightRun / 4; ++quad) {
    const int at = start + 4 * quad;
    const int bit = at * kRightBits;
    mat4 levels;
    [[unroll]] for (int k = 0; k < 4; ++k) {
      levels[k] = levels_at(vectors[k][bit >> 5], bit & 31, zero_points[k]);
    }
    [[unroll]] for (int r = 0; r < kRows; ++r) {
      unscaled[r] += load_left(rows[r], first + at) * levels;
    }
  }
  [[unroll]] for (int r = 0; r < kRows; ++r) { sums[r] += unscaled[r] * scales; }
}

// One 16-byte vector of each column at a time.
void multiply_quantized(int lane) {
  for (int vector = lane; vector < right_vector_count(); vector += kLanes) {
    uvec4 vectors[4];
    [[unroll]] for (int k = 0; k < 4; ++k) {
      vectors[k] = right_vectors[(columns[k] >> 2) + vector];
    }
    [[unroll]] for (int start = 0; start < kVectorWeights; start += kRightRun) {
      multiply_run(vectors, vector * kVectorWeights, start);
    }
  }
}

// The sum of four lanes' entries for a row.
vec4 sum_four(int row, int thread, int distance) {
  const int at = row * kThreads + thread;
  return (partial_sums[at] + partial_sums[at + distance]) +
         (partial_sums[at + 2 * distance] + partial_sums[at + 3 * distance]);
}

void main() {
  if (group_index() >= the.groups) return;
  const int own_columns = 4 * kThreads / kLanes;
  int index = group_index();
  int quad = thread_index();
  const int lane = peel(quad, kLanes);
  const int column = peel(index, ceil_div(the.columns, own_columns)) * own_columns + 4 * quad;
  const Point point = locate(index);

  [[unroll]] for (int k = 0; k < 4; ++k) { columns[k] = right_column(point, column + k); }
  [[unroll]] for (int r = 0; r < kRows; ++r) { rows[r] = left_row(point, r), sums[r] = vec4(0); }
  if (kRightBits > 0) {
    multiply_quantized(lane);
  } else {
    multiply_floats(lane);
  }

  // A tree leaves two or four entries of each row, which the lane that finishes the row adds.
  [[unroll]] for (int r = 0; r < kRows; ++r) {
    partial_sums[r * kThreads + thread_index()] = sums[r];
  }
  barrier();
  int width = kLanes;
  [[unroll]] for (; width > 4; width /= 4) {
    [[unroll]] for (int r = 0; r < kRows; ++r) {
      if (lane < width / 4)
        partial_sums[r * kThreads + thread_index()] = sum_four(r, thread_index(), width / 4);
    }
    barrier();
  }
  if (lane >= kRows) return;
  vec4 total = vec4(0);
  [[unroll]] for (int k = 0; k < width; ++k) {
    total += partial_sums[lane * kThreads + quad * kLanes + k];
  }
  finish(point, 0, lane, column, total);
}
