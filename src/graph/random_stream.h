// Where `prim::Random` gets its numbers.
#pragma once

#include <cstdint>
#include <memory>

namespace taper {

class RandomStream {
 public:
  /// Without a seed, each process draws numbers of its own, a forked one too.
  RandomStream();
  RandomStream(const RandomStream&) = delete;
  RandomStream& operator=(const RandomStream&) = delete;
  ~RandomStream();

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

  /// A multiple of 2^-`bits` in [0, 1).
  double uniform(int bits = 53);
  double normal();

 private:
  struct Generator;
  std::unique_ptr<Generator> generator_;  ///< Null until it is needed.
};

}  // namespace taper
