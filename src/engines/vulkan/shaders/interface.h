// What the host and the shaders share. This file is both C++ and GLSL.
#ifndef TAPER_SHADER_INTERFACE
#define TAPER_SHADER_INTERFACE

#ifdef __cplusplus
#include <array>

namespace taper::vulkan {
using ivec4 = std::array<int, 4>;
#endif

/// Threads in every workgroup. All devices allow this many.
const int kThreads = 128;

const int kMostLoops = 8;
const int kMostInputs = 8;
const int kMostCounters = 8;
const int kMostLiterals = 12;
const int kMostSteps = 32;

// The operands of a dispatch are its output, its inputs, and then its counters. A counter has no
// buffer: its value is the address that it would read.
const int kOutput = 0;
const int kFirstInput = 1;
const int kFirstCounter = kFirstInput + kMostInputs;
const int kOperands = kFirstCounter + kMostCounters;

// Bindings. Operand k is at `kFirstOperandBinding + k`.
const int kParametersBinding = 0;
const int kFaultBinding = 1;
const int kFirstOperandBinding = 2;
const int kBindings = kFirstOperandBinding + kFirstCounter;

// A fault is four words, which start as zeros. Threads raise the first to one of these, so the
// highest wins. Unsigned, all from `kBadIndex` up are ranks of bad indices: then the two words of
// the index follow, and the size that it exceeds.
const int kFailedCheck = 1;
const int kDivisionByZero = 2;
const int kBadIndex = 3;

// What a step of an elementwise program does. Below `kFirstBinary` are the kinds of `Unary`.
const int kFirstBinary = 32;
const int kLoad = 64;     ///< Input a.
const int kLiteral = 65;  ///< Literal a.
const int kInside = 66;   ///< Whether counter a is from 0 to its limit.
const int kHead = 67;     ///< The value that an epilogue finishes.
const int kClamp = 68;
const int kSelect = 69;
const int kCast = 70;
const int kCheck = 71;

// Kinds of kernel that follow those of `Pool` and of `Softmax`.
const int kFilter = 4;
const int kLayerNorm = 3;
const int kRmsNorm = 4;

const int kAttentionLanes = 16;

/// A strided tensor. Its outer axes are loops that all operands share, and its inner axes are the
/// kernel's own. Strides count elements, and are listed from the inside out.
struct Operand {
  ivec4 outer[2];
  ivec4 inner;  ///< All but the last inner axis.
  int step;     ///< The last inner axis.
  int offset;
  int limit;  ///< The highest address in the buffer.
  int unused;
};

/// A size, with the constants that divide by it, since GPUs have no integer divider. For every n
/// from 0 to 2^31 - 1, n / size is the high word of 2n * multiplier, shifted right.
struct Divisor {
  int size;
  int multiplier;  ///< Unsigned.
  int shift;
  int unused;
};

/// What varies between dispatches of one pipeline, laid out so that std140 adds no padding.
struct Parameters {
  int groups;
  int count;  ///< The number of points in the outer loops.
  int rows;
  int columns;

  int k_size;  ///< K: how many elements are reduced into each result.
  int chunk;   ///< How many of those one split takes.
  int splits;
  float scale;  ///< Of attention. For a mean it is the divisor, and for a norm epsilon.

  Divisor loops[kMostLoops];

  // For windows: x, y and z are the spatial axes from the inside out.
  ivec4 image;      ///< With the channels in w. For indices, the sizes that they address.
  ivec4 positions;  ///< Of the window. For attention, x is the number of queries.
  ivec4 pad_before;
  ivec4 pad_after;

  // Sizes from above, as `to_dispatch` derives them.
  Divisor by_rows;
  Divisor by_column_quads;
  Divisor by_channels;
  Divisor by_positions[3];

  Operand operands[kOperands];
  ivec4 literals[kMostLiterals];  ///< The low word in x, and the high one in y.
};

#ifdef __cplusplus
}  // namespace taper::vulkan
#endif

#endif
