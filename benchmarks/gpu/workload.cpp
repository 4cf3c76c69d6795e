#include "workload.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/layout.h"

namespace taper::benchmark {

Tensor Noise::floats(const Dims& shape, double deviation) {
  const auto limit = static_cast<float>(deviation * std::sqrt(3));
  std::uniform_real_distribution<float> uniform(-limit, limit);
  Tensor tensor(DType::Float32, shape);
  std::generate_n(static_cast<float*>(tensor.mutable_data()), product(shape),
                  [&] { return uniform(generator_); });
  return tensor;
}

Tensor Noise::tokens(int64_t count, int64_t vocabulary) {
  std::vector<int64_t> ids(count);
  for (int64_t& id : ids) id = static_cast<int64_t>(generator_() % vocabulary);
  return narrow(ids, DType::Int64, {1, count});
}

}  // namespace taper::benchmark
