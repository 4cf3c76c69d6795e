// Where `prim::Random` gets its numbers.
#pragma once

#include <cstdint>
#include <optional>

namespace taper {

/// A run of random numbers, any of which can be had by itself. They are those of SplitMix64.
struct Draws {
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  uint64_t state;

  uint64_t bits(uint64_t index) const {
    uint64_t z = state + ((index + 1) * kStep);
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }
  /// A multiple of 2^-`digits` in [0, 1).
  double uniform(uint64_t index, int digits = 53) const {
    const uint64_t kept = bits(index) >> (64 - digits) << (53 - digits);
    return static_cast<double>(static_cast<int64_t>(kept)) * 0x1p-53;
  }
  /// From the uniform numbers 2 `index` and the next.
  double normal(uint64_t index) const;
};

class RandomStream {
 public:
  /// Without a seed, each process draws numbers of its own, a forked one too.
  RandomStream() = default;
  RandomStream(const RandomStream&) = delete;
  RandomStream& operator=(const RandomStream&) = delete;
  ~RandomStream() = default;

  /// Starts the sequence that belongs to the seed.
  void seed(uint64_t seed);

  /// While a scope lives, this thread draws from the stream.
  class Scope {
   public:
    explicit Scope(RandomStream& stream);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    RandomStream* outer_;
  };

  /// The stream of this thread's innermost scope, or else one of the thread's own, ready to draw.
  static RandomStream& current();

  /// Enough for `count` numbers of either distribution.
  Draws take(int64_t count);

 private:
  std::optional<Draws> next_;
  /// The process that chose the seed, unless the user did.
  std::optional<int64_t> process_;
};

}  // namespace taper
