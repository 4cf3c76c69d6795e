#include "import/pt2/expression.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "aten/numbers.h"
#include "base/check.h"

namespace taper::pt2 {
namespace {

using aten::Argument;

struct Infix {
  std::string_view token;
  int precedence;
  std::string_view name;
};

constexpr int kNotPrecedence = 3;
constexpr int kSignPrecedence = 11;

/// A token comes before those that it starts with.
constexpr std::array<Infix, 20> kInfixes = {{
    {"or ", 1, "or_"}, {"and ", 2, "and_"},    {"<<", 8, "lshift"},  {">>", 8, "rshift"},
    {"==", 4, "eq"},   {"!=", 4, "ne"},        {"<=", 4, "le"},      {">=", 4, "ge"},
    {"<", 4, "lt"},    {">", 4, "gt"},         {"|", 5, "or_"},      {"^", 6, "xor"},
    {"&", 7, "and_"},  {"+", 9, "add"},        {"-", 9, "sub"},      {"**", 12, "pow"},
    {"*", 10, "mul"},  {"//", 10, "floordiv"}, {"/", 10, "truediv"}, {"%", 10, "mod"},
}};

/// Functions that go by another name in `python_operator`.
constexpr auto kSynonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Integer", "pos"},
    {"Add", "add"},
    {"Mul", "mul"},
    {"Pow", "pow"},
    {"PowByNatural", "pow"},
    {"FloorDiv", "floordiv"},
    {"CleanDiv", "floordiv"},
    {"Mod", "mod"},
    {"PythonMod", "mod"},
    {"Max", "sym_max"},
    {"Min", "sym_min"},
    {"max", "sym_max"},
    {"min", "sym_min"},
    {"Abs", "abs"},
    {"Float", "sym_float"},
    {"ToFloat", "sym_float"},
    {"float", "sym_float"},
    {"int", "sym_int"},
    {"TruncToInt", "trunc"},
    {"FloorToInt", "floor"},
    {"CeilToInt", "ceil"},
    {"IntTrueDiv", "truediv"},
    {"FloatTrueDiv", "truediv"},
    {"Rational", "truediv"},
    {"FloatPow", "pow"},
    {"ceiling", "ceil"},
    {"RoundToInt", "round"},
    {"RoundDecimal", "round_to_digits"},
    {"TruncToFloat", "trunc_to_float"},
    {"Identity", "pos"},
    {"Where", "sym_ite"},
    {"BitwiseFn_bitwise_and", "and_"},
    {"BitwiseFn_bitwise_or", "or_"},
    {"BitwiseFn_bitwise_xor", "xor"},
    {"And", "and_"},
    {"Or", "or_"},
    {"Not", "sym_not"},
    {"Equality", "eq"},
    {"Unequality", "ne"},
    {"StrictLessThan", "lt"},
    {"LessThan", "le"},
    {"StrictGreaterThan", "gt"},
    {"GreaterThan", "ge"},
});

std::string_view operator_called(std::string_view name, size_t arity) {
  constexpr std::string_view kOpaque = "OpaqueUnaryFn_";
  if (name.starts_with(kOpaque)) return name.substr(kOpaque.size());
  if (name == "round" && arity == 2) return "round_to_digits";
  const auto* synonym =
      std::ranges::find(kSynonyms, name, &std::pair<std::string_view, std::string_view>::first);
  return synonym == kSynonyms.end() ? name : synonym->second;
}

class Parser {
 public:
  Parser(Builder& builder, std::string_view text, const Names& names)
      : builder_(builder), text_(text), rest_(text), names_(names) {}

  Argument whole() {
    const Argument value = conditional();
    if (rest_.find_first_not_of(' ') != std::string_view::npos) reject();
    return value;
  }

 private:
  [[noreturn]] void reject() const { unsupported("cannot read the expression `{}`", text_); }

  bool sees(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    const bool found = sees(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view word() {
    sees("");
    const auto ends = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; };
    return take(std::ranges::find_if(rest_, ends) - rest_.begin());
  }

  /// A word, or the text between quotes.
  std::string_view key() {
    if (!sees("'") && !sees("\"")) return word();
    const std::string_view quote = take(1);
    const std::string_view text = take(rest_.find(quote));
    expect(quote);
    return text;
  }

  Argument apply(std::string_view name, const std::vector<Argument>& arguments) {
    return aten::python_operator(builder_, name, arguments);
  }

  Argument conditional() {
    Argument value = binary(0);
    if (!accept("if ")) return value;
    const Argument condition = binary(0);
    expect("else ");
    return apply("sym_ite", {condition, value, binary(0)});
  }

  Argument binary(int lowest) {
    constexpr int kDeepest = 200;
    if (++depth_ > kDeepest) reject();
    Argument left = prefixed();
    while (true) {
      const auto* infix =
          std::ranges::find_if(kInfixes, [&](const Infix& entry) { return sees(entry.token); });
      if (infix == kInfixes.end() || infix->precedence <= lowest) break;
      accept(infix->token);
      left = apply(infix->name, {left, binary(infix->precedence - (infix->name == "pow" ? 2 : 0))});
    }
    --depth_;
    return left;
  }

  Argument prefixed() {
    if (accept("not ")) return apply("sym_not", {binary(kNotPrecedence)});
    if (accept("-")) return apply("neg", {binary(kSignPrecedence)});
    if (accept("(")) {
      const Argument value = conditional();
      expect(")");
      return value;
    }
    if (accept("'")) {  // SymPy quotes its floats.
      const Argument value = binary(0);
      expect("'");
      return value;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return number();
    std::string_view name = word();
    if (name == "L") return input();
    if (name == "True" || name == "true") return {true};
    if (name == "False" || name == "false") return {false};
    while (accept(".")) name = word();  // The module makes no difference.
    if (name == "inf" || name == "oo" || name == "int_oo") return {kInfinity};
    if (name == "nan") return {std::numeric_limits<double>::quiet_NaN()};
    expect("(");
    return call(name);
  }

  Argument number() {
    int64_t whole = 0;
    double real = 0;
    const char* whole_end = std::from_chars(rest_.begin(), rest_.end(), whole).ptr;
    const char* real_end = std::from_chars(rest_.begin(), rest_.end(), real).ptr;
    take(real_end - rest_.begin());
    if (real_end != whole_end || real > 0x1p63) return {real};
    // Guards against overflow subtract sizes from the largest integer. Half of it is as far out of
    // any size's reach, and leaves room for that arithmetic.
    return {Size(real == 0x1p63 ? int64_t{1} << 62 : whole)};
  }

  Argument call(std::string_view name) {
    const auto skip_keywords = [&] {
      take(rest_.find(')'));
      expect(")");
    };
    if (name == "Symbol") {
      const Size symbol = names_.symbol(key());
      skip_keywords();
      return {symbol};
    }
    if (name == "Piecewise") return pieces();
    std::vector<Argument> arguments = {conditional()};
    if (name == "Float") {
      skip_keywords();
    } else {
      while (accept(",")) arguments.push_back(conditional());
      expect(")");
    }
    if (name == "ModularIndexing" && arguments.size() == 3)
      return apply("mod", {apply("floordiv", {arguments[0], arguments[1]}), arguments[2]});
    name = operator_called(name, arguments.size());
    if (arguments.size() == 1 || name == "sym_ite") return apply(name, arguments);
    Argument result = arguments[0];
    for (size_t k = 1; k < arguments.size(); ++k) result = apply(name, {result, arguments[k]});
    return result;
  }

  /// The arguments of SymPy's `Piecewise`. The last piece is for all other cases.
  Argument pieces() {
    std::vector<std::pair<Argument, Argument>> cases;
    while (cases.empty() || accept(",")) {
      expect("ExprCondPair(");
      const Argument value = conditional();
      expect(",");
      cases.emplace_back(conditional(), value);
      expect(")");
    }
    expect(")");
    Argument result = cases.back().second;
    for (cases.pop_back(); !cases.empty(); cases.pop_back())
      result = apply("sym_ite", {cases.back().first, cases.back().second, result});
    return result;
  }

  /// Such as `L['x'][0].size()[1]`, after the `L`.
  Argument input() {
    if (!names_.input) reject();
    std::string path;
    while (!sees(".size()[") && (sees("[") || sees("."))) {
      const bool is_subscript = take(1) == "[";
      path.append(path.empty() ? "" : "_").append(key());
      if (is_subscript) expect("]");
    }
    Argument value = names_.input(path);
    if (!accept(".size()[")) return value;
    const int64_t axis = unpack(builder_, binary(0), aten::As<int64_t>{});
    expect("]");
    return {unpack(builder_, value, aten::As<Value>{}).size(axis)};
  }

  Builder& builder_;
  std::string_view text_;
  std::string_view rest_;
  const Names& names_;
  int depth_ = 0;
};

}  // namespace

Argument evaluate_expression(Builder& builder, std::string_view text, const Names& names) {
  return Parser(builder, text, names).whole();
}

}  // namespace taper::pt2
