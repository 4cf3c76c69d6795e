#pragma once

#include <random>
#include <span>
#include <vector>

#include "taper/generate.h"

namespace taper::generate {

/// Draws tokens from logits, in a few vectorized passes and without sorting them.
class Sampler {
 public:
  /// Throws if a rule is out of its range.
  explicit Sampler(const Sampling& rules = {});

  /// Overwrites the logits. `history` has the tokens that the repeat penalty applies to.
  Token sample(std::span<float> logits, std::span<const Token> history);

 private:
  void penalize(std::span<float> logits, std::span<const Token> history);
  float kth_largest(std::span<const float> logits);
  /// Draws among the weights above `floor`, in proportion to them.
  Token draw(std::span<const float> weights, float floor);

  Sampling rules_;
  std::mt19937_64 random_;
  std::vector<float> scratch_;
};

}  // namespace taper::generate
