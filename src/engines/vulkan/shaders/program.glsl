// An elementwise program, which the host passes as specialization constants. The driver unrolls the
// loop over its steps and keeps one branch of each, which leaves the code that one would write.

layout(constant_id = 2) const int kStepCount = 1;

// A bit for each action that some step has. The others then vanish before the loop is unrolled,
// which makes compiling several times faster.
layout(constant_id = 3) const int kActions0 = 0;
layout(constant_id = 4) const int kActions1 = 0;
layout(constant_id = 5) const int kActions2 = 0;
#define IS(k) \
  (((k < 32 ? kActions0 : k < 64 ? kActions1 : kActions2) >> k % 32 & 1) != 0 && action == k)

// clang-format off
#define EACH_STEP(DO)                                                   \
  DO(0)  DO(1)  DO(2)  DO(3)  DO(4)  DO(5)  DO(6)  DO(7)  DO(8)  DO(9)  \
  DO(10) DO(11) DO(12) DO(13) DO(14) DO(15) DO(16) DO(17) DO(18) DO(19) \
  DO(20) DO(21) DO(22) DO(23) DO(24) DO(25) DO(26) DO(27) DO(28) DO(29) \
  DO(30) DO(31)
// clang-format on
#define DECLARE_STEP(k) layout(constant_id = 100 + k) const int kStep##k = 0;
EACH_STEP(DECLARE_STEP)

// Step k defines register k, from registers a, b and c.
struct Step {
  int action;
  int from;  // The dtype of its last operand.
  int to;
  int a;
  int b;
  int c;
};

Step step_at(int index) {
#define LIST_STEP(k) kStep##k,
  const int words[kMostSteps] = {EACH_STEP(LIST_STEP)};
  const int word = words[index];
  return Step(word & 127, word >> 7 & 15, word >> 11 & 15, word >> 15 & 31, word >> 20 & 31,
              word >> 25 & 31);
}

// As `prim::Unary` and `prim::Binary` list them.
const int kNeg = 0, kAbs = 1, kNot = 2, kFloor = 3, kCeil = 4, kRound = 5, kTrunc = 6, kSqrt = 7,
          kRsqrt = 8, kExp = 9, kExpm1 = 10, kLog = 11, kLog1p = 12, kSin = 13, kCos = 14,
          kTan = 15, kAsin = 16, kAcos = 17, kAtan = 18, kSinh = 19, kCosh = 20, kAsinh = 21,
          kAcosh = 22, kAtanh = 23, kTanh = 24, kErf = 25, kSigmoid = 26, kSilu = 27, kGelu = 28,
          kGeluTanh = 29, kHardSigmoid = 30, kHardSwish = 31;
const int kAdd = 32, kSub = 33, kMul = 34, kDiv = 35, kFloorDiv = 36, kTruncDiv = 37, kMod = 38,
          kFmod = 39, kAtan2 = 40, kPow = 41, kMin = 42, kMax = 43, kAnd = 44, kOr = 45, kXor = 46,
          kShiftLeft = 47, kShiftRight = 48, kEqual = 49, kNotEqual = 50, kLess = 51,
          kLessEqual = 52;
