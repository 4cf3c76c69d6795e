// Finishes four neighboring columns of a matmul or a window with an elementwise program, and
// stores them. The inner axes of the output and of the program's inputs are [split, row, column].
#include "program.glsl"
#include "activations.glsl"

void finish(Point point, int split, int row, int column, vec4 head) {
  // Only the store is conditional, so that the loads of a thread's quads can all start together.
  const bool exists = row < the.rows && column < the.columns;
  if (!exists) row = column = 0;
  const int valid = max(the.columns - column, 1);
  vec4 registers[kStepCount];
  [[unroll]] for (int k = 0; k < kStepCount; ++k) {
    const Step step = step_at(k);
    if (step.action == kHead) {
      registers[k] = head;
    } else if (step.action == kLoad) {
      const int at = ADDRESS(INPUT(step.a), point) + row * INPUT(step.a).inner.x;
      registers[k] = load_four(step.a, at + column * INPUT(step.a).step, valid);
    } else if (step.action == kLiteral) {
      registers[k] = vec4(intBitsToFloat(the.literals[step.a].x));
    } else {
      registers[k] =
          apply_cheap(step.action, registers[step.a], registers[step.b], registers[step.c]);
    }
  }
  const int at = ADDRESS(OUTPUT, point) + split * OUTPUT.inner.y + row * OUTPUT.inner.x;
  if (exists) store_four(at + column * OUTPUT.step, valid, registers[kStepCount - 1]);
}
