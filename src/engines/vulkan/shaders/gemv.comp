// GEMV: a matmul of very few rows, whose time is that of reading the right operand once.
// kLanes threads split K for four columns.
#version 450
#include "operands.glsl"
#include "epilogue.glsl"
#include "factors.glsl"

layout(constant_id = 21) const int kRows = 1;
layout(constant_id = 22) const int kLanes = 32;

shared vec4 partial_sums[kRows * kThreads];

void main() {
  if (group_index() >= the.groups) return;
  const int own_columns = 4 * kThreads / kLanes;
  int index = group_index();
  int quad = thread_index();
  const int lane = peel(quad, kLanes);
  const int column = peel(index, ceil_div(the.columns, own_columns)) * own_columns + 4 * quad;
  const Point point = locate(index);

  int columns[4];
  [[unroll]] for (int k = 0; k < 4; ++k) { columns[k] = right_column(point, column + k); }
  Window rows[kRows];
  vec4 sums[kRows];
  [[unroll]] for (int r = 0; r < kRows; ++r) { rows[r] = left_row(point, r), sums[r] = vec4(0); }

  // Two iterations at a time, so that more loads are in flight.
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

  [[unroll]] for (int r = 0; r < kRows; ++r) {
    partial_sums[r * kThreads + thread_index()] = sums[r];
  }
  barrier();
  if (lane >= kRows) return;
  vec4 total = vec4(0);
  for (int k = 0; k < kLanes; ++k) total += partial_sums[lane * kThreads + quad * kLanes + k];
  finish(point, 0, lane, column, total);
}
