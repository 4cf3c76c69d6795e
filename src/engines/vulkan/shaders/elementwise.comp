// Runs an elementwise program, one element to a thread. A copy is the program of one load.
#version 450
#include "operands.glsl"
#include "values.glsl"
#include "program.glsl"
#include "activations.glsl"
#include "functions.glsl"

Int whole_power(Int base, Int exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? ((exponent & 1) == 0 ? Int(1) : base) : Int(0);
  Int product = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) product *= base;
  }
  return product;
}

Int divide(int action, Int a, Int b) {
  if (b == 0) atomicMax(fault, kDivisionByZero);
  // The lowest integer over -1 is undefined too.
  const Int truncated = b == 0 || b == -1 ? a * b : a / b;
  const Int rest = a - truncated * b;
  const bool rounds_down =
      (action == kFloorDiv || action == kMod) && rest != 0 && (rest < 0) != (b < 0);
  if (action == kMod || action == kFmod) return rounds_down ? rest + b : rest;
  return rounds_down ? truncated - 1 : truncated;
}

Int apply_to_integers(int action, Int a, Int b, int dtype) {
  if (IS(kPow)) return whole_power(a, b);
  if (IS(kFloorDiv) || IS(kTruncDiv) || IS(kMod) || IS(kFmod)) return divide(action, a, b);
  const bool shifts_all_out = b < 0 || b >= kIntBits;
  if (IS(kNeg)) return -a;
  if (IS(kAbs)) return abs(a);
  if (IS(kNot)) return dtype == kBool ? 1 - a : ~a;
  if (IS(kAdd)) return a + b;
  if (IS(kSub)) return a - b;
  if (IS(kMul)) return a * b;
  if (IS(kMin)) return min(a, b);
  if (IS(kMax)) return max(a, b);
  if (IS(kAnd)) return a & b;
  if (IS(kOr)) return a | b;
  if (IS(kXor)) return a ^ b;
  if (IS(kShiftLeft)) return shifts_all_out ? Int(0) : a << int(b);
  if (IS(kShiftRight)) return a >> (shifts_all_out ? kIntBits - 1 : int(b));
  return a;
}

bool compare(int action, Value a, Value b, int dtype) {
  const bool real = is_float(dtype);
  if (real && (is_nan(a.real) || is_nan(b.real))) return action == kNotEqual;
  const bool equal = real ? a.real == b.real : a.whole == b.whole;
  const bool less = real ? a.real < b.real : a.whole < b.whole;
  if (action == kEqual || action == kNotEqual) return equal == (action == kEqual);
  return less || (equal && action == kLessEqual);
}

// A float that no integer holds gives the lowest one, as on the CPU.
Value convert(Value x, int from, int to) {
  if (is_float(from) == is_float(to)) return x;
  if (is_float(to)) return of_float(float(x.whole));
  if (to == kBool) return of_bool(floatBitsToUint(x.real) << 1 != 0);
  const bool fits = !is_nan(x.real) && abs(x.real) < exp2(float(kIntBits - 1));
  return of_int(fits ? Int(x.real) : Int(1) << (kIntBits - 1));
}

Value compute(Step step, Value a, Value b, Value c) {
  const int action = step.action;
  if (IS(kSelect)) return a.whole != 0 ? b : c;
  if (IS(kEqual) || IS(kNotEqual) || IS(kLess) || IS(kLessEqual))
    return of_bool(compare(action, a, b, step.from));
  if (IS(kCast)) return convert(a, step.from, step.to);
  return is_float(step.to) ? of_float(apply_to_floats(action, a.real, b.real, c.real))
                           : of_int(apply_to_integers(action, a.whole, b.whole, step.to));
}

void main() {
  if (global_index() >= the.count) return;
  const Point point = locate(global_index());
  Value registers[kStepCount];
  [[unroll]] for (int k = 0; k < kStepCount; ++k) {
    const Step step = step_at(k);
    if (step.action == kLoad) {
      // A part of a concatenation is read at every point, and used only where it exists.
      const int at = clamp(ADDRESS(INPUT(step.a), point), 0, INPUT(step.a).limit);
      registers[k] = load_value(step.a, at, step.to);
    } else if (step.action == kLiteral) {
      registers[k] = from_words(the.literals[step.a].x, the.literals[step.a].y, step.to);
    } else if (step.action == kInside) {
      registers[k] = of_bool(uint(ADDRESS(COUNTER(step.a), point)) <= uint(COUNTER(step.a).limit));
    } else if (step.action == kCheck) {
      if (registers[step.a].whole == 0) atomicMax(fault, kFailedCheck);
      registers[k] = registers[step.a];
    } else {
      const Value result = compute(step, registers[step.a], registers[step.b], registers[step.c]);
      registers[k] = narrow(result, step.to);
    }
  }
  store_value(ADDRESS(OUTPUT, point), registers[kStepCount - 1], step_at(kStepCount - 1).to);
}
