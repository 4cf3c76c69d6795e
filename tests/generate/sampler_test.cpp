#include "generate/sampler.h"

#include <cmath>
#include <numeric>

#include "support/support.h"

namespace taper::test {
namespace {

using generate::Sampler;

Token sample_once(const Sampling& rules, std::vector<float> logits,
                  const std::vector<Token>& history = {}) {
  return Sampler(rules).sample(logits, history);
}

/// The rules as they are defined, by sorting.
std::vector<double> probabilities(const std::vector<float>& logits, const Sampling& rules) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t token) { return logits[token]; });
  if (rules.top_k > 0) order.resize(std::min<size_t>(order.size(), rules.top_k));
  const auto weight = [&](size_t token) {
    return std::exp((double{logits[token]} - logits[order[0]]) / rules.temperature);
  };
  double total = 0;
  for (const size_t token : order) total += weight(token);
  std::vector<double> result(logits.size());
  double kept = 0;
  for (const size_t token : order) {
    if (kept > 0 && (kept >= rules.top_p * total || weight(token) < rules.min_p)) break;
    kept += result[token] = weight(token);
  }
  for (double& probability : result) probability /= kept;
  return result;
}

TEST(Sampler, DrawsEachTokenAsOftenAsTheRulesSay) {
  constexpr int kDraws = 4000;
  // More than one block, and no whole number of vectors.
  std::vector<float> logits = widen<float>(Case().random_tensor({531}));
  for (float& logit : logits) logit *= 3;
  logits.back() = std::ranges::max(logits) - 0.5F;
  for (Sampling rules :
       std::vector<Sampling>{{.temperature = 1},
                             {.temperature = 0.4F},
                             {.temperature = 3, .top_k = 2},
                             {.temperature = 3, .top_k = 7},
                             {.temperature = 1, .top_k = 1000},
                             {.temperature = 2, .top_p = 0.3F},
                             {.temperature = 2, .top_p = 0},
                             {.temperature = 2, .min_p = 0.2F},
                             {.temperature = 2, .min_p = 1},
                             {.temperature = 4, .top_k = 30, .top_p = 0.6F, .min_p = 0.45F},
                             {.temperature = 1e-40F}}) {
    rules.seed = 1;
    Sampler sampler(rules);
    std::vector<int> counts(logits.size());
    for (int k = 0; k < kDraws; ++k) {
      std::vector<float> copy = logits;
      ++counts.at(sampler.sample(copy, {}));
    }
    const std::vector<double> wanted = probabilities(logits, rules);
    for (size_t token = 0; token < logits.size(); ++token) {
      const double mean = wanted[token] * kDraws;
      ASSERT_NEAR(counts[token], mean, mean > 0 ? 2 + (4.5 * std::sqrt(mean)) : 0)
          << "token " << token << " at temperature " << rules.temperature;
    }
  }
}

TEST(Sampler, TakesTheFirstOfTheLikeliestAtTemperatureZero) {
  EXPECT_EQ(sample_once({}, {-2, -3, -1, -1, -INFINITY}), 2);
}

TEST(Sampler, NeverDrawsWhatIsRuledOut) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Sampling rules = {.temperature = 1e30F, .top_k = 3, .seed = seed};
    EXPECT_EQ(sample_once(rules, {-INFINITY, -INFINITY, -50, -INFINITY}), 2);
    EXPECT_EQ(sample_once(rules, {1, INFINITY, 2}), 1);
  }
  EXPECT_THAT(error_of([] { sample_once({}, {-INFINITY}); }), HasSubstr("no token can"));
}

TEST(Sampler, RefusesNanWhereverItIs) {
  for (const size_t token : {0, 17, 530}) {
    std::vector<float> logits(531);
    logits[token] = NAN;
    EXPECT_THAT(error_of([&] { sample_once({}, logits); }), HasSubstr("is NaN"));
  }
}

TEST(Sampler, PenalizesATokenOnceHoweverOftenItCame) {
  EXPECT_EQ(sample_once({.repeat_penalty = 2}, {8, 5}, {0}), 1);
  EXPECT_EQ(sample_once({.repeat_penalty = 2}, {8, 3}, {0, 0, 0, 99}), 0);
  EXPECT_EQ(sample_once({.repeat_penalty = 2}, {-2, -3}, {0}), 1);
}

TEST(Sampler, RepeatsItselfOnlyWithTheSameSeed) {
  const auto draws = [](std::optional<uint64_t> seed) {
    Sampler sampler({.temperature = 1, .seed = seed});
    std::vector<Token> tokens(20);
    for (Token& token : tokens) {
      std::vector<float> logits(100);
      token = sampler.sample(logits, {});
    }
    return tokens;
  };
  EXPECT_EQ(draws(7), draws(7));
  EXPECT_NE(draws(7), draws(8));
  EXPECT_NE(draws({}), draws({}));
}

TEST(Sampler, RefusesRulesOutOfRange) {
  const auto error = [](const Sampling& rules) { return error_of([&] { Sampler{rules}; }); };
  EXPECT_THAT(error({.repeat_penalty = 0}), HasSubstr("the repeat penalty must"));
  EXPECT_THAT(error({.temperature = NAN}), HasSubstr("the temperature must"));
  EXPECT_THAT(error({.top_k = -1}), HasSubstr("top-k must"));
  EXPECT_THAT(error({.top_p = 1.5F}), HasSubstr("top-p must"));
  EXPECT_THAT(error({.min_p = -1}), HasSubstr("min-p must"));
}

}  // namespace
}  // namespace taper::test
