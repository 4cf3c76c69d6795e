#pragma once

#include "graph/ops.h"
#include "import/pt2/json.h"

namespace taper::pt2 {

/// `ranges` are a program's range constraints. A symbol that they lack is unbounded.
Bounds range_in(const Members& ranges, std::string_view symbol);

/// PyTorch's symbols for sizes: their ranges, and their values on the example inputs.
///
/// Only the sizes of inputs are taken from the file. Rules derive all others, and `conform` holds
/// those against what PyTorch recorded.
class SymbolTable {
 public:
  /// `dim_names` has the names that the user gave to some symbols, which those then go by.
  SymbolTable(Members ranges, const Members& dim_names, Builder& builder);

  /// PyTorch's name for each symbol that goes by the user's.
  const std::map<std::string, std::string>& renamed() const { return pytorch_names_; }
  /// What one of PyTorch's symbols is called in the graph, and in `examples`.
  std::string graph_name(std::string_view symbol) const;
  Bounds range_of(std::string_view symbol) const { return range_in(ranges_, symbol); }
  const Bindings& examples() const { return examples_; }
  /// As `Interface::widened_symbols`.
  const std::set<std::string>& widened() const { return widened_; }
  TensorMeta meta(Json recorded) const;

  /// The size of an input tensor along one axis. It is fixed or a `LinearSize`.
  Size input_size(Json recorded);
  /// The size that an integer input stands for.
  Size integer_input(Json recorded, Value input);
  /// Adds the checks for the inputs' sizes that are functions of others. It follows all inputs.
  void relate_inputs();
  /// The value of a recorded size that depends only on the inputs' sizes and on those in `known`.
  Size evaluate(Json recorded, const Bindings& known = {}) const;
  /// Notes for `evaluate` that a recorded size has this value.
  static void learn(Json recorded, const Size& value, Bindings& known);
  /// The strides of a recorded tensor, unless they depend on data.
  std::optional<Shape> strides_of(Json recorded) const;

  /// The name of the symbol that a recorded size is, or "".
  static std::string_view name_of(Json recorded);

  /// Throws unless a rule's result has the recorded type. Sizes that PyTorch knows to be fixed
  /// become so.
  Value conform(Value result, Json recorded) const;

 private:
  Size declare(const std::string& name, Bounds bounds);
  int64_t example_of(Json expression) const;

  Members ranges_;
  Builder& builder_;
  std::map<std::string, std::string, std::less<>> user_names_;
  std::map<std::string, std::string> pytorch_names_;
  Bindings declared_;
  Bindings examples_;
  std::set<std::string> widened_;
  std::vector<std::pair<Size, Json>> dependent_;
};

}  // namespace taper::pt2
