// Split-K: adds up the partial sums of a GEMM, which are input 0, and finishes them.
#version 450
#include "operands.glsl"
#include "epilogue.glsl"

void main() {
  int index = global_index();
  const int column = 4 * peel(index, the.by_column_quads);
  const int row = peel(index, the.by_rows);
  if (index >= the.count) return;
  const Point point = locate(index);
  const int at = ADDRESS(INPUT(0), point) + row * INPUT(0).inner.x + column;

  // Four at a time, so that their loads wait together.
  vec4 total = vec4(0);
  for (int first = 0; first < the.splits; first += 4) {
    [[unroll]] for (int k = 0; k < 4; ++k) {
      const int valid = first + k < the.splits ? the.columns - column : 0;
      total += load_four(0, at + (first + k) * INPUT(0).inner.y, valid);
    }
  }
  finish(point, 0, row, column, total);
}
