// A workgroup's tile of a GEMM, and the K blocks of both operands that go into it.
// Threads fetch the next K block into registers while they multiply the one in shared memory.
#include "factors.glsl"

layout(constant_id = 21) const int kTileRows = 64;
layout(constant_id = 22) const int kTileColumns = 64;
layout(constant_id = 23) const int kBlockQuads = 8;

const int kLinesPerFetch = kThreads / kBlockQuads;
const int kLeftFetches = kTileRows / kLinesPerFetch;
const int kRightFetches = kTileColumns / kLinesPerFetch;

struct Tile {
  Point point;
  int split;
  int row;
  int column;
  int begin;  // Along K.
  int end;
};

// Neighboring workgroups share their columns, and so their weights.
Tile own_tile() {
  int index = group_index();
  const int row = peel(index, ceil_div(the.rows, kTileRows)) * kTileRows;
  const int column = peel(index, ceil_div(the.columns, kTileColumns)) * kTileColumns;
  const int split = peel(index, the.splits);
  const int begin = split * the.chunk;
  return Tile(locate(index), split, row, column, begin, min(begin + the.chunk, the.k_size));
}

Window left_rows[kLeftFetches];
int right_columns[kRightFetches];
vec4 next_left[kLeftFetches];
uvec4 next_right[kRightFetches];

// Which quad of a K block this thread fetches, and of which row or column.
int fetched_quad() { return int(uint(thread_index()) % kBlockQuads); }
int fetched_line(int k) { return int(uint(thread_index()) / kBlockQuads) + k * kLinesPerFetch; }

void fetch_k_block(int first) {
  const int k_index = first + 4 * fetched_quad();
  [[unroll]] for (int k = 0; k < kLeftFetches; ++k) {
    next_left[k] = load_left(left_rows[k], k_index);
  }
  [[unroll]] for (int k = 0; k < kRightFetches; ++k) {
    next_right[k] = load_right(right_columns[k], k_index);
  }
}
