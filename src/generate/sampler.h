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
  /// Minus infinity if there are fewer than top-k values.
  float kth_largest(std::span<const float> values);
  /// Moves the logits from `least` up to the front, and lists their tokens in `kept_`.
  std::span<float> compact(std::span<float> logits, float least);
  /// Applies min-p and top-p to weights whose largest is 1.
  Token draw_from_nucleus(std::span<const float> weights);
  /// Draws among the weights above `floor`, in proportion to them.
  Token draw(std::span<const float> weights, float floor);

  Sampling rules_;
  std::mt19937_64 random_;
  std::vector<float> maxima_;  ///< Of each block of logits.
  std::vector<Token> kept_;
  std::vector<float> scratch_;
};

}  // namespace taper::generate
