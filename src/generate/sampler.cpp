#include "generate/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/check.h"

namespace taper::generate {
namespace {

// The vectors that every processor has. At this width the passes take a few percent of a step.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = sizeof(Floats) / sizeof(float);
/// Enough independent vectors to hide the latency of an addition.
using Tile = std::array<Floats, 4>;
constexpr size_t kTileSize = sizeof(Tile) / sizeof(float);
/// A search first finds its block, by the blocks' maxima or sums.
constexpr size_t kBlockSize = 256;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr Floats splat(float x) { return Floats{x, x, x, x}; }

/// The values from `first` on, and `padding` after their end.
[[gnu::always_inline]] inline Tile load_tile(std::span<const float> values, size_t first,
                                             float padding) {
  Tile tile;
  if (values.size() - first >= kTileSize) {
    for (size_t k = 0; k < tile.size(); ++k)
      std::memcpy(&tile[k], &values[first + (k * kLanes)], sizeof(Floats));
    return tile;
  }
  std::array<float, kTileSize> rest;
  std::fill(std::ranges::copy(values.subspan(first), rest.begin()).out, rest.end(), padding);
  return std::bit_cast<Tile>(rest);
}

/// Folds the values into one partial result for each lane of a tile.
std::array<float, kTileSize> fold_lanes(std::span<const float> values, float identity,
                                        const auto& combine) {
  Tile partial = {splat(identity), splat(identity), splat(identity), splat(identity)};
  for (size_t first = 0; first < values.size(); first += kTileSize) {
    const Tile tile = load_tile(values, first, identity);
    for (size_t k = 0; k < tile.size(); ++k) partial[k] = combine(partial[k], tile[k]);
  }
  return std::bit_cast<std::array<float, kTileSize>>(partial);
}

/// NaN counts as infinity.
float largest(std::span<const float> values) {
  return std::ranges::max(fold_lanes(values, -kInfinity, [](Floats most, Floats x) {
    const Floats number = x < kInfinity ? x : splat(kInfinity);
    return number > most ? number : most;
  }));
}

std::span<const float> block_at(std::span<const float> values, size_t first) {
  return values.subspan(first, std::min(kBlockSize, values.size() - first));
}

double mass_above(std::span<const float> weights, float floor) {
  const auto add = [floor](Floats sum, Floats x) { return sum + (x > floor ? x : splat(0)); };
  double mass = 0;
  for (size_t first = 0; first < weights.size(); first += kBlockSize) {
    const auto sums = fold_lanes(block_at(weights, first), 0, add);
    mass += std::reduce(sums.begin(), sums.end());
  }
  return mass;
}

/// For x from -126 to 0, within 1e-4 of the result, and exactly 1 at 0.
Floats power_of_two(Floats x) {
  const Integers whole = __builtin_convertvector(x - 0.5F, Integers);
  const Floats r = (x - __builtin_convertvector(whole, Floats)) * std::numbers::ln2_v<float>;
  const Floats series = 1 + (r * (1 + (r * (0.5F + (r * ((1.0F / 6) + (r * (1.0F / 24))))))));
  return series * std::bit_cast<Floats>((whole + 127) << 23);
}

/// Turns logits into probabilities relative to that of `top`. Those under `least` become 0.
void weigh(std::span<float> logits, float top, float least, float temperature) {
  // No draw can tell so small a weight from 0.
  constexpr float kLowestExponent = -64;
  const float scale =
      std::min(std::numbers::log2e_v<float> / temperature, std::numeric_limits<float>::max());
  for (size_t first = 0; first < logits.size(); first += kTileSize) {
    Tile tile = load_tile(logits, first, top);
    for (Floats& x : tile) {
      const Floats exponent = (x - top) * scale;
      const Integers is_kept = (x >= least) & (exponent > kLowestExponent);
      x = is_kept ? power_of_two(is_kept ? exponent : splat(0)) : splat(0);
    }
    if (logits.size() - first >= kTileSize) {
      std::memcpy(&logits[first], tile.data(), sizeof(tile));
    } else {
      std::memcpy(&logits[first], tile.data(), (logits.size() - first) * sizeof(float));
    }
  }
}

void require_range(bool holds, std::string_view rule, std::string_view range) {
  if (!holds) fail(ErrorKind::InvalidArgument, "{} must be {}", rule, range);
}

}  // namespace

Sampler::Sampler(const Sampling& rules)
    : rules_(rules), random_(rules.seed ? *rules.seed : std::random_device()()) {
  require_range(rules.repeat_penalty > 0 && rules.repeat_penalty < kInfinity, "the repeat penalty",
                "a number above 0");
  require_range(rules.temperature >= 0 && rules.temperature < kInfinity, "the temperature",
                "a number from 0 up");
  require_range(rules.top_k >= 0, "top-k", "0 or more");
  require_range(rules.top_p >= 0 && rules.top_p <= 1, "top-p", "from 0 to 1");
  require_range(rules.min_p >= 0 && rules.min_p <= 1, "min-p", "from 0 to 1");
}

Token Sampler::sample(std::span<float> logits, std::span<const Token> history) {
  if (rules_.repeat_penalty != 1) penalize(logits, history);
  maxima_.clear();
  for (size_t first = 0; first < logits.size(); first += kBlockSize)
    maxima_.push_back(largest(block_at(logits, first)));
  const auto top = std::ranges::max_element(maxima_);
  if (top == maxima_.end() || *top == -kInfinity)
    fail(ErrorKind::InvalidArgument, "no token can follow: every logit is minus infinity");
  if (*top == kInfinity && std::ranges::any_of(logits, [](float x) { return std::isnan(x); })) {
    throw Error(ErrorKind::InvalidArgument, "the model gave a logit that is NaN", "",
                "if it computes in 16 bits, try float32");
  }
  if (rules_.temperature == 0 || *top == kInfinity) {
    const auto block = logits.begin() + ((top - maxima_.begin()) * ptrdiff_t{kBlockSize});
    return std::find(block, logits.end(), *top) - logits.begin();
  }
  if (rules_.top_k == 0 || rules_.top_k >= std::ssize(logits)) {
    weigh(logits, *top, -kInfinity, rules_.temperature);
    return draw_from_nucleus(logits);
  }
  // The k largest maxima are k logits, so no block with a smaller one needs to be read again.
  const std::span<float> few = compact(logits, kth_largest(maxima_));
  weigh(few, *top, kth_largest(few), rules_.temperature);
  return kept_[draw_from_nucleus(few)];
}

std::span<float> Sampler::compact(std::span<float> logits, float least) {
  kept_.clear();
  for (size_t block = 0; block < maxima_.size(); ++block) {
    if (maxima_[block] < least) continue;
    const size_t end = std::min((block + 1) * kBlockSize, logits.size());
    for (size_t k = block * kBlockSize; k < end; ++k) {
      if (logits[k] >= least) {
        logits[kept_.size()] = logits[k];
        kept_.push_back(static_cast<Token>(k));
      }
    }
  }
  return logits.first(kept_.size());
}

Token Sampler::draw_from_nucleus(std::span<const float> weights) {
  float floor = std::nextafter(rules_.min_p, 0.0F);
  if (rules_.top_p == 1) return draw(weights, floor);

  // Rejection sampling. A token is in the nucleus if the likelier ones do not fill it. If it is
  // not, then neither is any that is less likely, so each miss about halves what is left.
  const double nucleus = rules_.top_p * mass_above(weights, 0);
  while (true) {
    const Token token = draw(weights, floor);
    floor = weights[token];
    if (floor == 1 || mass_above(weights, floor) < nucleus) return token;
  }
}

void Sampler::penalize(std::span<float> logits, std::span<const Token> history) {
  const auto has_logit = [&](Token token) { return token >= 0 && token < std::ssize(logits); };
  // All are read before any is written, so that a token that recurs is penalized once.
  scratch_.clear();
  for (const Token token : history) {
    if (has_logit(token)) scratch_.push_back(logits[token]);
  }
  auto before = scratch_.begin();
  for (const Token token : history) {
    if (!has_logit(token)) continue;
    const float logit = *before++;
    logits[token] = logit > 0 ? logit / rules_.repeat_penalty : logit * rules_.repeat_penalty;
  }
}

float Sampler::kth_largest(std::span<const float> values) {
  if (std::ssize(values) < rules_.top_k) return -kInfinity;
  scratch_.assign(values.begin(), values.end());
  const auto kth = scratch_.begin() + (rules_.top_k - 1);
  std::ranges::nth_element(scratch_, kth, std::greater());
  return *kth;
}

Token Sampler::draw(std::span<const float> weights, float floor) {
  scratch_.clear();
  for (size_t first = 0; first < weights.size(); first += kBlockSize)
    scratch_.push_back(static_cast<float>(mass_above(block_at(weights, first), floor)));
  // The standard's distributions differ between libraries, and a seed's tokens must not.
  const double uniform = static_cast<double>(random_() >> 11) * 0x1p-53;
  double left = uniform * std::accumulate(scratch_.begin(), scratch_.end(), 0.0);

  // Where `left` runs out. If rounding leaves some over, that is at the last candidate.
  const auto search = [&left](std::span<const float> masses, float least) {
    size_t found = 0;
    for (size_t k = 0; k < masses.size(); ++k) {
      if (masses[k] <= least) continue;
      found = k;
      if (left < masses[k]) break;
      left -= masses[k];
    }
    return found;
  };
  const size_t first = search(scratch_, 0) * kBlockSize;
  return static_cast<Token>(first + search(block_at(weights, first), floor));
}

}  // namespace taper::generate
