#include "graph/random_stream.h"

#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "base/os/threads.h"

namespace taper {
namespace {

thread_local RandomStream* scoped_stream = nullptr;

}  // namespace

/// Box and Muller's method. That of `std::normal_distribution` differs among libraries.
double Draws::normal(uint64_t index) const {
  const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * index)));
  return radius * std::cos(2 * std::numbers::pi * uniform((2 * index) + 1));
}

void RandomStream::seed(uint64_t seed) {
  next_ = Draws{Draws{seed}.bits(0)};
  process_.reset();
}

RandomStream::Scope::Scope(RandomStream& stream) : outer_(std::exchange(scoped_stream, &stream)) {}
RandomStream::Scope::~Scope() { scoped_stream = outer_; }

RandomStream& RandomStream::current() {
  thread_local RandomStream own;
  RandomStream& stream = scoped_stream != nullptr ? *scoped_stream : own;
  const int64_t process = os::process_id();
  if (!stream.next_ || stream.process_.value_or(process) != process) {
    std::random_device device;
    stream.seed(std::uniform_int_distribution<uint64_t>()(device));
    stream.process_ = process;
  }
  return stream;
}

Draws RandomStream::take(int64_t count) {
  const Draws draws = next_.value();
  next_ = Draws{draws.state + (2 * static_cast<uint64_t>(count) * Draws::kStep)};
  return draws;
}

}  // namespace taper
