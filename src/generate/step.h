#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/size.h"
#include "taper/generate.h"

namespace taper::generate {

/// The index of a method, or nothing.
std::optional<size_t> index_of(const Program& program, std::string_view method);

/// A method that takes tokens [1, T], and perhaps their positions [1] or [T], and whose first
/// output is logits [1, V] or [1, T, V]. It keeps its tensors, so that calls allocate nothing.
class Step {
 public:
  /// Throws unless the method has that form.
  Step(const Program& program, size_t method);

  /// How many tokens a call may have.
  Bounds length() const { return length_; }
  bool has_state() const { return has_state_; }

  /// The inputs of a call, until the next. Too few tokens are padded on the right, which no token
  /// before can see in a causal model.
  std::span<const TensorView> bind(std::span<const Token> tokens, int64_t position);
  void prepare(Session& session, std::span<const Token> tokens, int64_t position);
  void run(Session& session, std::span<const Token> tokens, int64_t position);
  /// Of the token after the last call's.
  void read_logits(std::vector<float>& logits);

 private:
  MethodInfo method_;
  Bounds length_;
  bool has_state_;
  int64_t count_ = 0;  ///< Of the last call's tokens, without padding.
  std::vector<int64_t> values_;
  std::vector<Tensor> buffers_;
  std::vector<TensorView> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace taper::generate
