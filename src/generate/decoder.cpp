#include "generate/decoder.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/elements.h"
#include "base/integers.h"

namespace taper::generate {
namespace {

/// Longer chunks of a prompt are no faster, and need more scratch memory.
constexpr int64_t kLongestChunk = 512;

size_t prefill_method(const Program& program) {
  if (const std::optional<size_t> prefill = index_of(program, "prefill")) return *prefill;
  return index_of(program, "forward").value_or(decoding_method(program));
}

}  // namespace

size_t decoding_method(const Program& program) {
  for (const char* name : {"decode", "forward"}) {
    if (const std::optional<size_t> method = index_of(program, name)) return *method;
  }
  unsupported("the program is not a language model: it has no method 'forward' or 'decode'");
}

std::vector<int64_t> read_constant(const Program& program, Session& session,
                                   const std::string& name) {
  std::vector<int64_t> values;
  if (!index_of(program, name)) return values;
  for (const Tensor& output : session.call(name, std::span<const TensorView>()))
    std::ranges::copy(widen<int64_t>(output), std::back_inserter(values));
  return values;
}

Decoder::Decoder(const Program& program, Session& session)
    : session_(session),
      decode_(program, decoding_method(program)),
      prefill_(program, prefill_method(program)) {
  const auto constant = [&](const std::string& name, int64_t otherwise) {
    const std::vector<int64_t> values = read_constant(program, session, name);
    return values.empty() ? otherwise : values[0];
  };
  has_cache_ = constant("use_kv_cache", decode_.has_state()) != 0;
  can_rewind_ = constant("can_rewind", false) != 0;
  const int64_t longest_call = constant("get_max_seq_len", kUnbounded);
  context_length_ = constant("get_max_context_len", longest_call);
  const Bounds length = prefill_.length();
  require(std::min({longest_call, context_length_, length.max}) > 0,
          "the program's limits allow no tokens");
  if (!has_cache_) {
    context_length_ = longest_chunk_ = std::min(context_length_, length.max);
    return;
  }
  if (context_length_ == kUnbounded) {
    throw Error(ErrorKind::Unsupported, "the program does not say how many tokens its cache holds",
                "", "compile it with --constant get_max_seq_len=N");
  }
  if (!decode_.length().contains(1))
    unsupported("the program has a cache, but no method that takes a single token");
  const int64_t wanted = constant("enable_dynamic_shape", true) != 0 ? longest_call : 1;
  longest_chunk_ = std::max(length.min, std::min({wanted, length.max, kLongestChunk}));
  decode_.prepare(session, std::array<Token, 1>{}, 0);
}

void Decoder::keep(int64_t count) {
  if (count == std::ssize(cached_)) return;
  if (!can_rewind_) {
    session_.reset();
    count = 0;
  }
  cached_.resize(count);
}

void Decoder::start(std::span<const Token> prompt) {
  // The last token is always computed, for its logits.
  keep(std::ranges::mismatch(cached_, prompt.first(prompt.size() - 1)).in1 - cached_.begin());
  const std::span<const Token> chunk = next_chunk(prompt);
  step_for(chunk).prepare(session_, chunk, std::ssize(cached_));
}

std::span<const Token> Decoder::next_chunk(std::span<const Token> tokens) const {
  if (!has_cache_) return tokens;
  const std::span<const Token> rest = tokens.subspan(cached_.size());
  const int64_t count = std::ssize(rest);
  const int64_t shortest = prefill_.length().min;
  if (count < shortest) return rest.first(1);
  // Chunks are even, since a short last one would read all the weights for little work.
  return rest.first(std::max(shortest, ceil_div(count, ceil_div(count, longest_chunk_))));
}

Step& Decoder::step_for(std::span<const Token> chunk) {
  return has_cache_ && chunk.size() == 1 ? decode_ : prefill_;
}

std::span<float> Decoder::logits_after(std::span<const Token> tokens) {
  if (!has_cache_) {
    if (prefill_.has_state()) session_.reset();
    prefill_.run(session_, tokens, 0);
    prefill_.read_logits(logits_);
    return logits_;
  }
  while (cached_.size() < tokens.size()) {
    const std::span<const Token> chunk = next_chunk(tokens);
    Step& step = step_for(chunk);
    step.run(session_, chunk, std::ssize(cached_));
    cached_.insert(cached_.end(), chunk.begin(), chunk.end());
    if (cached_.size() == tokens.size()) step.read_logits(logits_);
  }
  return logits_;
}

}  // namespace taper::generate
