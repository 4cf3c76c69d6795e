#include "text/detokenizer.h"

#include <algorithm>

namespace taper::text {
namespace {

constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";
/// They hold a whole character, even if each is a byte.
constexpr size_t kTokensOfContext = 4;

}  // namespace

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> before)
    : tokenizer_(&tokenizer) {
  // A window that starts within a character would spoil the bytes that follow it.
  for (size_t count = 1; count <= std::min(before.size(), kTokensOfContext); ++count) {
    window_.assign(before.end() - std::ssize(before.last(count)), before.end());
    given_text_ = tokenizer.decode(window_);
    if (!given_text_.starts_with(kReplacementCharacter)) break;
  }
  given_tokens_ = window_.size();
}

std::string Detokenizer::add(Token token) {
  window_.push_back(token);
  const std::string decoded = tokenizer_->decode(window_);
  if (decoded.ends_with(kReplacementCharacter)) return "";
  std::string text = gain(decoded);
  if (text.empty()) return text;
  window_.erase(window_.begin(), window_.begin() + static_cast<ptrdiff_t>(given_tokens_));
  given_tokens_ = window_.size();
  given_text_ = tokenizer_->decode(window_);
  return text;
}

std::string Detokenizer::gain(const std::string& decoded) const {
  if (decoded.starts_with(given_text_)) return decoded.substr(given_text_.size());
  // Some decoders replace a whole run of bytes if one of them is invalid.
  return tokenizer_->decode(std::span(window_).subspan(given_tokens_));
}

}  // namespace taper::text
