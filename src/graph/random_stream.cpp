#include "graph/random_stream.h"

#include <cmath>
#include <numbers>
#include <optional>
#include <random>
#include <utility>

#include "base/os/threads.h"

namespace taper {
namespace {

thread_local RandomStream* scoped_stream = nullptr;

}  // namespace

struct RandomStream::Generator {
  std::mt19937_64 bits;
  /// The process that chose the seed, unless the user did.
  std::optional<int64_t> process;
};

RandomStream::RandomStream() = default;
RandomStream::~RandomStream() = default;

void RandomStream::seed(uint64_t seed) {
  generator_ = std::make_unique<Generator>(Generator{std::mt19937_64(seed), std::nullopt});
}

RandomStream::Scope::Scope(RandomStream& stream) : outer_(std::exchange(scoped_stream, &stream)) {}
RandomStream::Scope::~Scope() { scoped_stream = outer_; }

RandomStream& RandomStream::current() {
  thread_local RandomStream own;
  RandomStream& stream = scoped_stream != nullptr ? *scoped_stream : own;
  const int64_t process = os::process_id();
  if (stream.generator_ == nullptr || stream.generator_->process.value_or(process) != process) {
    std::random_device device;
    stream.seed(std::uniform_int_distribution<uint64_t>()(device));
    stream.generator_->process = process;
  }
  return stream;
}

double RandomStream::uniform(int bits) {
  const uint64_t kept = generator_->bits() >> (64 - bits) << (53 - bits);
  return static_cast<double>(static_cast<int64_t>(kept)) * 0x1p-53;
}

/// Box and Muller's method. That of `std::normal_distribution` differs among libraries.
double RandomStream::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace taper
