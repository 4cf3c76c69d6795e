// Calls of operators that have no rule, for which the application gives kernels.
#pragma once

#include <string_view>
#include <vector>

#include "aten/argument.h"
#include "graph/custom_call.h"

namespace taper::aten {

/// False for the namespaces of PyTorch and ExecuTorch themselves. An operator of theirs that has no
/// rule is unsupported, since no application should have to implement it.
bool is_custom_namespace(std::string_view name);

/// Throws the error for a custom operator that writes to an argument or returns a view of one.
[[noreturn]] void refuse_mutating_operator(std::string_view name);

/// Turns the arguments of one call, in order, into a `CustomCall` and the operands of its node.
class CustomCallBuilder {
 public:
  /// The items of a list do not show its type if there are none.
  enum class ListOf : uint8_t { Integers, Floats, Tensors, OptionalTensors };

  /// `call` has all but its arguments.
  CustomCallBuilder(Builder& builder, CustomCall call)
      : builder_(builder), call_(std::move(call)) {}

  /// Adds any argument but a list. A dtype must have been replaced by its code.
  void add(const Argument& argument);
  void add_list(ListOf kind, const Argument& list);
  /// Adds the node, and returns its results.
  Values finish(const std::vector<TensorType>& results) &&;

 private:
  size_t add_operand(Value value);

  Builder& builder_;
  CustomCall call_;
  Values operands_;
};

}  // namespace taper::aten
