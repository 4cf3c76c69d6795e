// A tile of a GEMM or a convolution on the matrix units: float16 operands, float32 sums.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#pragma use_vulkan_memory_model
#include "operands.glsl"
#include "epilogue.glsl"
#include "tiles.glsl"
#include "rounding.glsl"

// The shape that the device multiplies at once.
layout(constant_id = 24) const int kUnitRows = 16;
layout(constant_id = 25) const int kUnitColumns = 16;
layout(constant_id = 26) const int kUnitK = 16;
// Each subgroup sums this many such blocks.
layout(constant_id = 27) const int kBlocksDown = 2;
layout(constant_id = 28) const int kBlocksAcross = 2;
layout(constant_id = 29) const bool kConvertsToNearest = false;

#define Left coopmat<float16_t, gl_ScopeSubgroup, kUnitRows, kUnitK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, kUnitK, kUnitColumns, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, kUnitRows, kUnitColumns, gl_MatrixUseAccumulator>

// Lines are padded by 16 bytes, which keeps them aligned and spreads them over the banks.
const int kPitch = kBlockQuads + 2;
const int kTileQuads = kTileColumns / 4;
const int kSumPitch = kTileQuads + 1;
shared vec4 results[kTileRows * kSumPitch];
shared f16vec4 left[kTileRows * kPitch];
shared f16vec4 right[kTileColumns * kPitch];

f16vec4 to_halves(vec4 x) { return f16vec4(kConvertsToNearest ? x : round_to_half(x)); }

void main() {
  if (group_index() >= the.groups) return;
  const Tile tile = own_tile();
  [[unroll]] for (int k = 0; k < kLeftFetches; ++k) {
    left_rows[k] = left_row(tile.point, tile.row + fetched_line(k));
  }
  [[unroll]] for (int k = 0; k < kRightFetches; ++k) {
    right_columns[k] = right_column(tile.point, tile.column + fetched_line(k));
  }
  int subgroup = int(gl_SubgroupID);
  const int own_columns = kBlocksAcross * kUnitColumns;
  const int first_column = peel(subgroup, kTileColumns / own_columns) * own_columns;
  const int first_row = subgroup * kBlocksDown * kUnitRows;

  Sum sums[kBlocksDown * kBlocksAcross];
  [[unroll]] for (int k = 0; k < kBlocksDown * kBlocksAcross; ++k) { sums[k] = Sum(0.0); }

  fetch_k_block(tile.begin);
  for (int first = tile.begin; first < tile.end; first += 4 * kBlockQuads) {
    [[unroll]] for (int k = 0; k < kLeftFetches; ++k) {
      left[fetched_line(k) * kPitch + fetched_quad()] = to_halves(next_left[k]);
    }
    [[unroll]] for (int k = 0; k < kRightFetches; ++k) {
      const uvec4 bits = next_right[k];
      right[fetched_line(k) * kPitch + fetched_quad()] =
          kRightIsHalf ? f16vec4(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y))
                       : to_halves(unpack_right(bits));
    }
    barrier();
    if (first + 4 * kBlockQuads < tile.end) fetch_k_block(first + 4 * kBlockQuads);

    [[unroll]] for (int quad = 0; quad < kBlockQuads; quad += kUnitK / 4) {
      Right columns[kBlocksAcross];
      [[unroll]] for (int c = 0; c < kBlocksAcross; ++c) {
        coopMatLoad(columns[c], right, (first_column + c * kUnitColumns) * kPitch + quad, kPitch,
                    gl_CooperativeMatrixLayoutColumnMajor);
      }
      [[unroll]] for (int r = 0; r < kBlocksDown; ++r) {
        Left rows;
        coopMatLoad(rows, left, (first_row + r * kUnitRows) * kPitch + quad, kPitch,
                    gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (int c = 0; c < kBlocksAcross; ++c) {
          sums[r * kBlocksAcross + c] =
              coopMatMulAdd(rows, columns[c], sums[r * kBlocksAcross + c]);
        }
      }
    }
    barrier();
  }

  // Which thread holds which sum is the driver's secret, so the epilogue reads shared memory.
  [[unroll]] for (int k = 0; k < kBlocksDown * kBlocksAcross; ++k) {
    const int row = first_row + k / kBlocksAcross * kUnitRows;
    const int column = first_column + k % kBlocksAcross * kUnitColumns;
    coopMatStore(sums[k], results, row * kSumPitch + column / 4, kSumPitch,
                 gl_CooperativeMatrixLayoutRowMajor);
  }
  barrier();
  [[unroll]] for (int k = 0; k < kTileRows * kTileQuads / kThreads; ++k) {
    int row = k * kThreads + thread_index();
    const int quad = peel(row, kTileQuads);
    finish(tile.point, tile.split, tile.row + row, tile.column + 4 * quad,
           results[row * kSumPitch + quad]);
  }
}
