// Prints the most that this machine does in a second: float32 operations, and bytes read from
// memory. It uses the instruction set that the CPU engine would: machine_limits THREADS
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "main.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Enough to hide a multiply-add's latency on two ports, and few enough for 16 registers.
constexpr int64_t kChains = 12;
/// Prefetchers follow several streams better than one.
constexpr int64_t kStreams = 4;

/// Makes `count` multiply-adds.
float multiply_and_add(int64_t count, float factor) {
  V chains[kChains];
  for (int64_t k = 0; k < kChains; ++k) chains[k] = splat(static_cast<float>(k));
  for (; count > 0; count -= kChains * kLanes) {
    TAPER_UNROLL
    for (V& chain : chains) chain = hn::MulAdd(chain, splat(factor), splat(1));
  }
  V total = splat(0);
  TAPER_UNROLL
  for (const V chain : chains) total = total + chain;
  return sum_of_lanes(total);
}

float read_all(const float* values, int64_t count) {
  const int64_t length = count / kStreams;
  V total = splat(0);
  for (int64_t at = 0; at + kLanes <= length; at += kLanes) {
    TAPER_UNROLL
    for (int64_t stream = 0; stream < kStreams; ++stream)
      total = hn::Or(total, load(values + (stream * length) + at, kLanes));
  }
  return sum_of_lanes(total);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"

namespace taper::cpu {
namespace {

HWY_EXPORT(multiply_and_add);
HWY_EXPORT(read_all);

constexpr int64_t kMultiplyAdds = int64_t{1} << 30;
/// Far more than any cache.
constexpr int64_t kBytes = int64_t{1} << 30;

/// The seconds that the quickest of many turns takes, with `work(share)` on every thread.
double best_time(ThreadPool& pool, const auto& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<float> results(pool.size());
  Clock::duration best = Clock::duration::max();
  for (const auto end = Clock::now() + std::chrono::seconds(2); Clock::now() < end;) {
    const Clock::time_point start = Clock::now();
    pool.for_each(pool.size(),
                  [&](int64_t share, int /*thread*/) { results[share] = work(share); });
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

void print_limits(int threads) {
  ThreadPool pool(threads);
  const double computing = best_time(pool, [](int64_t /*share*/) {
    return HWY_DYNAMIC_DISPATCH(multiply_and_add)(kMultiplyAdds, 0.5F);
  });
  const std::shared_ptr<std::byte> memory = allocate_pages(kBytes);
  std::memset(memory.get(), 1, kBytes);
  const int64_t floats = kBytes / int64_t{sizeof(float)} / threads;
  const double reading = best_time(pool, [&](int64_t share) {
    return HWY_DYNAMIC_DISPATCH(read_all)(
        reinterpret_cast<const float*>(memory.get()) + (share * floats), floats);
  });
  fmt::print("{{\"flops\": {:.4g}, \"bytes\": {:.4g}}}\n",
             2.0 * kMultiplyAdds * threads / computing, kBytes / reading);
}

}  // namespace
}  // namespace taper::cpu

int main(int argc, char** argv) try {
  taper::cpu::print_limits(argc > 1 ? std::max(std::stoi(argv[1]), 1) : taper::available_cores());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
#endif
