// A tile of a GEMM or a convolution, in float32.
#version 450
#include "operands.glsl"
#include "epilogue.glsl"
#include "tiles.glsl"

// Each thread sums kRowsEach rows of kQuadsEach quads of columns.
layout(constant_id = 24) const int kRowsEach = 8;
layout(constant_id = 25) const int kQuadsEach = 1;

// Unrolling a K block lets a GPU read ahead, but takes a software driver seconds to compile.
layout(constant_id = 26) const bool kUnrolls = true;

const int kTileQuads = kTileColumns / 4;
const int kAcross = kTileQuads / kQuadsEach;
const int kDown = kThreads / kAcross;

// Both are [quad of K][line]. The padding puts the quads of one line in different banks.
const int kLeftPitch = kTileRows + 8 / kBlockQuads;
const int kRightPitch = kTileColumns + 8 / kBlockQuads;
shared vec4 left[kBlockQuads * kLeftPitch];
shared vec4 right[kBlockQuads * kRightPitch];

// The first columns of all quads come first, so that neighboring threads read neighboring lines.
int column_in_line(int line) {
  const int quad = peel(line, kTileQuads);
  return 4 * quad + line;
}

float add_products(float sum, vec4 a, vec4 b) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

vec4 sums[kRowsEach * kQuadsEach];

void multiply_quad(int quad, int down, int across) {
  vec4 columns[4 * kQuadsEach];
  [[unroll]] for (int k = 0; k < 4 * kQuadsEach; ++k) {
    columns[k] = right[quad * kRightPitch + k % 4 * kTileQuads + k / 4 * kAcross + across];
  }
  [[unroll]] for (int r = 0; r < kRowsEach; ++r) {
    const vec4 row = left[quad * kLeftPitch + r * kDown + down];
    [[unroll]] for (int q = 0; q < kQuadsEach; ++q) {
      const vec4 sum = sums[r * kQuadsEach + q];
      sums[r * kQuadsEach + q] = vec4(add_products(sum.x, row, columns[4 * q]),
                                      add_products(sum.y, row, columns[4 * q + 1]),
                                      add_products(sum.z, row, columns[4 * q + 2]),
                                      add_products(sum.w, row, columns[4 * q + 3]));
    }
  }
}

void main() {
  if (group_index() >= the.groups) return;
  const Tile tile = own_tile();
  [[unroll]] for (int k = 0; k < kLeftFetches; ++k) {
    left_rows[k] = left_row(tile.point, tile.row + fetched_line(k));
  }
  [[unroll]] for (int k = 0; k < kRightFetches; ++k) {
    right_columns[k] = right_column(tile.point, tile.column + column_in_line(fetched_line(k)));
  }
  int down = thread_index();
  const int across = peel(down, kAcross);
  [[unroll]] for (int k = 0; k < kRowsEach * kQuadsEach; ++k) { sums[k] = vec4(0); }

  fetch_k_block(tile.begin);
  for (int first = tile.begin; first < tile.end; first += 4 * kBlockQuads) {
    [[unroll]] for (int k = 0; k < kLeftFetches; ++k) {
      left[fetched_quad() * kLeftPitch + fetched_line(k)] = next_left[k];
    }
    [[unroll]] for (int k = 0; k < kRightFetches; ++k) {
      right[fetched_quad() * kRightPitch + fetched_line(k)] = unpack_right(next_right[k]);
    }
    barrier();
    if (first + 4 * kBlockQuads < tile.end) fetch_k_block(first + 4 * kBlockQuads);

    if (kUnrolls) {
      [[unroll]] for (int quad = 0; quad < kBlockQuads; ++quad) {
        multiply_quad(quad, down, across);
      }
    } else {
      for (int quad = 0; quad < kBlockQuads; ++quad) multiply_quad(quad, down, across);
    }
    barrier();
  }

  [[unroll]] for (int k = 0; k < kRowsEach * kQuadsEach; ++k) {
    finish(tile.point, tile.split, tile.row + k / kQuadsEach * kDown + down,
           tile.column + 4 * (k % kQuadsEach * kAcross + across), sums[k]);
  }
}
