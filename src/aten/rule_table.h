#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "aten/argument.h"

namespace taper::aten {

using Values = std::vector<Value>;

/// Builds the primitives for one functional ATen operator.
///
/// A rule is a function that takes the operator's arguments in order, less the storage options
/// (layout, device, memory format, pin_memory, non_blocking), each as any type that `unpack` gives.
/// It returns a `Value` or `Values`.
class Rule {
 public:
  template <typename Result, typename... Parameters>
  explicit Rule(Result (*function)(Parameters...))
      : function_(reinterpret_cast<Erased>(function)),
        invoke_(invoke<Result, Parameters...>),
        arity_(sizeof...(Parameters)) {}

  /// It computes on its tensors, rather than moving their elements. See `Operator::apply`.
  bool is_arithmetic = false;

  size_t arity() const { return arity_; }
  /// There must be `arity()` arguments.
  Values operator()(Builder& builder, std::span<const Argument> arguments) const {
    return invoke_(function_, builder, arguments);
  }

 private:
  using Erased = void (*)();

  template <typename Result, typename... Parameters>
  static Values invoke(Erased erased, Builder& builder, std::span<const Argument> arguments) {
    const auto function = reinterpret_cast<Result (*)(Parameters...)>(erased);
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) -> Values {
      return {
          function(unpack(builder, arguments[kIndex], As<std::remove_cvref_t<Parameters>>{})...)};
    }(std::index_sequence_for<Parameters...>{});
  }

  Erased function_;
  Values (*invoke_)(Erased, Builder&, std::span<const Argument>);
  size_t arity_;
};

class RuleTable {
 public:
  RuleTable();

  /// `names` lists overloads, separated by spaces: "add.Tensor add.Scalar".
  void add(std::string_view names, auto function) { add_rule(names, Rule(+function)); }

  const Rule* find(std::string_view name) const;
  const std::map<std::string_view, Rule>& all() const { return rules_; }

 private:
  void add_rule(std::string_view names, Rule rule);

  std::map<std::string_view, Rule> rules_;
  bool adding_arithmetic_ = false;
};

const RuleTable& rule_table();

// One for each file in rules/.
void add_elementwise_rules(RuleTable& rules);
void add_activation_rules(RuleTable& rules);
void add_creation_rules(RuleTable& rules);
void add_view_rules(RuleTable& rules);
void add_indexing_rules(RuleTable& rules);
void add_reduction_rules(RuleTable& rules);
void add_product_rules(RuleTable& rules);
void add_normalisation_rules(RuleTable& rules);
void add_image_rules(RuleTable& rules);

}  // namespace taper::aten
