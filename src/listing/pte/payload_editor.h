#pragma once

#include <map>

#include "listing/pte/method_context.h"

namespace taper::listing {

/// Adds the contents of a delegate, so that every backend's calls and weights are named, typed and
/// traced to their source alike. Values go by their numbers in the payload.
class PayloadEditor {
 public:
  PayloadEditor(const MethodContext& context, Index delegate);

  const MethodContext& context() const { return context_; }
  /// Whether its sizes may vary, and nothing says which.
  bool has_unknown_sizes() const { return has_unknown_sizes_; }
  Result type_of(int64_t value, const ElementType& element, const Dims& largest) const;

  /// The model's name for a weight, or else `otherwise`.
  std::string weight_name(int64_t value, const std::string& otherwise) const;
  /// `bytes` are those that the file spends on it.
  Operand add_weight(std::string name, Result result, const Bytes& bytes,
                     Node::Kind kind = Node::Constant);

  /// `position` counts the payload's calls.
  Node start_call(const std::string& op, int64_t position, int64_t debug_handle) const;
  /// Adds a call, which gives these values their next contents.
  void finish_call(Node call, const Dims& results);

  /// Null if nothing has given the value yet.
  const Operand* find(int64_t value) const;
  const Operand& set(int64_t value, Operand operand) { return held_[value] = std::move(operand); }

 private:
  const MethodContext& context_;
  Index delegate_;
  int64_t instruction_;
  bool has_unknown_sizes_;
  std::map<int64_t, Operand> held_;
};

}  // namespace taper::listing
