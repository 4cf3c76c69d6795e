#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "aten/argument.h"
#include "aten/complex.h"
#ifdef TAPER_SMALL_IMPORTER
#include "aten/program_operators.h"
#endif

namespace taper::aten {

/// Builds the primitives for one functional ATen operator.
///
/// A rule is a function that takes the operator's arguments in order, less the storage options
/// (layout, device, memory format, pin_memory, non_blocking), each as any type that `unpack` gives.
/// It returns a `Value` or `Values`. A number is returned as a rank-0 tensor, and a complex tensor
/// as its pairs. If an operator writes arguments that are not outs and that it does not return,
/// their new values come first, in order.
class Rule {
 public:
  template <typename Result, typename... Parameters>
  explicit Rule(Result (*function)(Parameters...))
      : function_(reinterpret_cast<Erased>(function)),
        invoke_(invoke<Result, Parameters...>),
        arity_(sizeof...(Parameters)),
        takes_complex_((kMayBeComplex<std::remove_cvref_t<Parameters>> || ...)) {}

  /// The rule computes on its tensors, rather than moving their elements. See `Operator::apply`.
  bool is_arithmetic = false;

  size_t arity() const { return arity_; }
  bool takes_complex() const { return takes_complex_; }
  /// There must be `arity()` arguments.
  Values operator()(Builder& builder, std::span<const Argument> arguments) const {
    return invoke_(function_, builder, arguments);
  }

 private:
  using Erased = void (*)();

  template <typename T>
  static constexpr bool kMayBeComplex =
      std::is_same_v<T, ComplexOperand> || std::is_same_v<T, Complex>;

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
  bool takes_complex_;
};

using RuleMap = std::map<std::string_view, Rule>;

/// Where a family of operators puts its rules.
class Rules {
 public:
  Rules(RuleMap& map, bool arithmetic) : map_(map), arithmetic_(arithmetic) {}

#ifdef TAPER_SMALL_IMPORTER
  using Names = ProgramRuleNames;

  /// Once this is inlined, nothing refers to a rule that is not needed, and its code is dropped.
  [[gnu::always_inline]] void add(Names names, auto function) {
    if (names.are_needed) add_function(names.text.data(), +function);
  }
#else
  /// Overloads, separated by spaces: "add.Tensor add.Scalar".
  using Names = std::string_view;

  void add(Names names, auto function) { add_rule(names, Rule(+function)); }
#endif

 private:
  /// One for each type of function, so that a call takes only two constants.
  [[gnu::noinline]] void add_function(const char* names, auto* function) {
    add_rule(names, Rule(function));
  }
  void add_rule(std::string_view names, Rule rule);

  RuleMap& map_;
  bool arithmetic_;
};

class RuleTable {
 public:
  RuleTable();

  const Rule* find(std::string_view name) const;
  /// The rule that replaces the usual one if an argument is complex. Most operators have none.
  const Rule* find_complex(std::string_view name) const;
  const RuleMap& all() const { return rules_; }

 private:
  RuleMap rules_;
  RuleMap complex_rules_;
};

const RuleTable& rule_table();

// One for each folder in rules/. A rule goes to `moving` unless it is `Rule::is_arithmetic`.
void add_tensor_rules(Rules& moving, Rules& arithmetic);
void add_layer_rules(Rules& moving, Rules& arithmetic);
/// These convert or refuse 16-bit floats by themselves.
void add_linalg_rules(Rules& rules);
void add_runtime_rules(Rules& moving, Rules& arithmetic);

void add_complex_rules(Rules& always, Rules& if_complex);

}  // namespace taper::aten
