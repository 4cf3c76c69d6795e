// The Rust libraries for text, as shim/src/lib.rs offers them. The two files must agree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taper/generate.h"

namespace taper::text::shim {

struct Tokenizer;
struct Constraint;

template <typename T>
struct Slice {
  const T* data;
  size_t size;
};

/// A result's bytes, or the message of an error or a panic. Give it to `take`.
struct Reply {
  char* data;
  size_t size;
  bool is_error;
};

/// Text is UTF-8, and the tokens in a reply are `uint32_t`. Threads may share a tokenizer.
struct Functions {
  void (*free_reply)(Reply);
  /// From UTF-8, or from the encoding that a byte order mark names.
  Reply (*decode_file)(Slice<char> bytes);

  /// `*made` must be null, here and below.
  Reply (*new_tokenizer)(Slice<char> json, Tokenizer** made);
  void (*free_tokenizer)(Tokenizer*);
  Reply (*encode)(const Tokenizer*, Slice<char> text);
  /// `variables` is a JSON object. The strings in its `messages` never become special tokens.
  Reply (*encode_chat)(const Tokenizer*, Slice<char> chat_template, Slice<char> variables);
  Reply (*decode)(const Tokenizer*, Slice<uint32_t> tokens);
  bool (*has_token)(const Tokenizer*, uint32_t token);

  Reply (*new_constraint)(const Tokenizer*, Slice<char> schema, Slice<uint32_t> end_tokens,
                          Constraint** made);
  void (*free_constraint)(Constraint*);
  /// Makes the logits of the tokens that cannot come next minus infinity.
  Reply (*mask)(Constraint*, float* logits, size_t count);
  Reply (*advance)(Constraint*, uint32_t token, bool* is_complete);
};

/// Throws if this build is without them.
const Functions& functions();

/// Frees the reply. An error is thrown as one of this kind, after the context.
std::string take(Reply reply, ErrorKind kind, std::string_view context);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename Range>
Slice<typename Range::value_type> slice(const Range& range) {
  return {range.data(), range.size()};
}

/// Leaves out any that no tokenizer can have.
std::vector<uint32_t> narrowed(std::span<const Token> tokens);

}  // namespace taper::text::shim
