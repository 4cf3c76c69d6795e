#include "text/padding.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/check.h"
#include "text/tokenizer.h"

namespace taper::text {
namespace {

constexpr float kRuledOut = -std::numeric_limits<float>::infinity();

[[noreturn]] void fail_to_match(const std::string& reason) {
  throw Error(ErrorKind::InvalidArgument, "the tokenizer does not fit the model: " + reason, "",
              "give the model's own, with --tokenizer or tokenizer=");
}

}  // namespace

Padding::Padding(const Tokenizer& tokenizer, int64_t logit_count,
                 std::span<const Token> end_tokens) {
  const auto has = [&](Token token) {
    return shim::functions().has_token(tokenizer.impl().tokenizer.get(),
                                       static_cast<uint32_t>(token));
  };
  // A tokenizer may also have a few tokens more, such as those for images.
  const int64_t most_difference = std::max<int64_t>(1024, logit_count / 8);
  if (has(logit_count + most_difference))
    fail_to_match(fmt::format("it has far more tokens than the model's {}", logit_count));
  int64_t count = logit_count;
  for (; count > 0 && !has(count - 1); --count) {
    if (std::ranges::count(end_tokens, count - 1) == 0) tokens_.push_back(count - 1);
  }
  if (logit_count - count > most_difference)
    fail_to_match(fmt::format("it has {} tokens, and the model has {}", count, logit_count));
}

void Padding::rule_out(std::span<float> logits) const {
  float top = kRuledOut;
  Token likeliest = 0;
  for (const Token token : tokens_) {
    const float logit = std::exchange(logits[token], kRuledOut);
    if (logit > top) {
      top = logit;
      likeliest = token;
    }
  }
  if (std::ranges::all_of(logits, [top](float logit) { return logit < top; }))
    fail_to_match(fmt::format("it lacks token {}, which the model chose", likeliest));
}

}  // namespace taper::text
