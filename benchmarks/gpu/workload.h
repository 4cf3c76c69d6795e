// What is checked and timed, and the random numbers that it is made of.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "graph/model.h"

namespace taper::benchmark {

/// A tiny model has the full one's kinds of layers, but few and narrow ones.
enum class Scale : uint8_t { Full, Tiny };

struct Call {
  /// If it is empty, the call only fills the state for the next, and is not timed.
  std::string name;
  std::vector<Tensor> inputs;
};

/// One session makes the calls in order. Repeating one gives the same result.
struct Workload {
  Method method;
  std::vector<Call> calls;
  /// The relative error that float32 arithmetic may have.
  double tolerance;
};

class Noise {
 public:
  Tensor floats(const Dims& shape, double deviation);
  /// Their shape is [1, count].
  Tensor tokens(int64_t count, int64_t vocabulary);

 private:
  std::minstd_rand generator_;
};

}  // namespace taper::benchmark
