// The buffers of a dispatch, and the addresses of its elements. Every shader starts with this.
//
// An element takes one word, or two if it is an int64. Smaller types are stored widened.
// The host sets specialization constants by name, so their numbers only have to be distinct.
#extension GL_EXT_control_flow_attributes : require

#include "interface.h"

layout(local_size_x = kThreads) in;

layout(constant_id = 0) const int kLoops = 0;
// Bit k is set if operand k can be read four elements at a time along its last inner axis.
layout(constant_id = 1) const int kInQuads = 0;

// Name the components of its vectors: a variable index crashes some compilers.
layout(binding = kParametersBinding, std140) uniform ParameterBlock { Parameters the; };
layout(binding = kFaultBinding) buffer FaultBlock {
  uint fault;
  int fault_details[3];
};
layout(binding = kFirstOperandBinding) buffer OutputWords { uint output_words[]; };
layout(binding = kFirstOperandBinding) writeonly buffer OutputQuads { vec4 output_quads[]; };

#define EACH_INPUT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define INPUT_BINDING(k) layout(binding = kFirstOperandBinding + kFirstInput + k) readonly restrict
#define DECLARE_INPUT(k)                                 \
  INPUT_BINDING(k) buffer Words##k { uint words##k[]; }; \
  INPUT_BINDING(k) buffer Quads##k { vec4 quads##k[]; };
EACH_INPUT(DECLARE_INPUT)

#define INPUT(k) the.operands[kFirstInput + k]
#define COUNTER(k) the.operands[kFirstCounter + k]
#define OUTPUT the.operands[kOutput]

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)

// By their bits, since a driver may assume that no float is NaN or infinite.
bool is_nan(float x) { return (floatBitsToUint(x) << 1) > 0xFF000000u; }
bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToUint(x) << 1, uvec4(0xFF000000u)); }
bool is_finite(float x) { return (floatBitsToUint(x) << 1) < 0xFF000000u; }

// Unless a device preserves infinities, its compiler may assume that there are none. So a running
// maximum starts from this, and what a mask hides with -inf is left out by a select.
const float kLowest = -3.402823466e38;
bool is_hidden(float x) { return floatBitsToUint(x) == 0xFF800000u; }
bvec4 is_hidden(vec4 x) { return equal(floatBitsToUint(x), uvec4(0xFF800000u)); }

int ceil_div(int a, int b) { return (a + b - 1) / b; }
int inner_product(ivec4 a, ivec4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// A dispatch is a rectangle of workgroups, so those from `the.groups` on must do nothing.
int group_index() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
int thread_index() { return int(gl_LocalInvocationID.x); }
int global_index() { return group_index() * kThreads + thread_index(); }

// Takes the innermost coordinate off an index. This divides, unless the size is a constant.
int peel(inout int index, int size) {
  const int rest = int(uint(index) / uint(size));
  const int coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

int peel(inout int index, Divisor by) {
  uint high, low;
  umulExtended(uint(index) << 1, uint(by.multiplier), high, low);
  const int rest = int(high >> by.shift);
  const int coordinate = index - rest * by.size;
  index = rest;
  return coordinate;
}

// Coordinates in the outer loops.
struct Point {
  ivec4 near;
  ivec4 far;
};

Point locate(int index) {
  int at[kMostLoops] = {0, 0, 0, 0, 0, 0, 0, 0};
  [[unroll]] for (int k = 0; k < kLoops; ++k) {
    at[k] = k == kLoops - 1 ? index : peel(index, the.loops[k]);
  }
  return Point(ivec4(at[0], at[1], at[2], at[3]), ivec4(at[4], at[5], at[6], at[7]));
}

#define ADDRESS(operand, point)                                   \
  (operand.offset + inner_product(point.near, operand.outer[0]) + \
   inner_product(point.far, operand.outer[1]))

// The input's number is always a constant by the time a driver compiles these.
uint load_word(int number, int at) {
#define LOAD_WORD(k) \
  if (number == k) return words##k[at];
  EACH_INPUT(LOAD_WORD)
  return 0u;
}

vec4 load_quad(int number, int at) {
#define LOAD_QUAD(k) \
  if (number == k) return quads##k[at >> 2];
  EACH_INPUT(LOAD_QUAD)
  return vec4(0);
}

float load_float(int number, int at) { return uintBitsToFloat(load_word(number, at)); }
bool is_in_quads(int operand) { return (kInQuads >> operand & 1) != 0; }

// Neighbors along the last inner axis, of which `valid` exist. The others read as zero.
vec4 load_four(int number, int at, int valid) {
  if (is_in_quads(kFirstInput + number)) return valid > 0 ? load_quad(number, at) : vec4(0);
  vec4 four = vec4(0);
  [[unroll]] for (int k = 0; k < 4; ++k) {
    if (k < valid) four[k] = load_float(number, at + k * INPUT(number).step);
  }
  return four;
}

// At least one must be valid.
void store_four(int at, int valid, vec4 four) {
  if (is_in_quads(kOutput)) {
    output_quads[at >> 2] = four;
    return;
  }
  [[unroll]] for (int k = 0; k < 4; ++k) {
    if (k < valid) output_words[at + k * OUTPUT.step] = floatBitsToUint(four[k]);
  }
}
