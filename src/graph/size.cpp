#include "graph/size.h"

#include <algorithm>

#include "base/integers.h"

namespace taper {

struct Size::Factor {
  std::string text;  ///< Identifies the factor, and orders it among others.
  Bounds bounds;
  Size (*operation)(const Size&, const Size&) = nullptr;  ///< Null for a symbol.
  Size left = {};
  Size right = {};

  bool is_minimum() const { return operation != nullptr && text.starts_with("min("); }
};

struct Size::Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Factor>> factors;  ///< Sorted by text.

  std::string factors_text() const {
    std::string text;
    for (const auto& factor : factors) text += (text.empty() ? "" : "*") + factor->text;
    return text;
  }

  /// Returns false, with the term spoilt, unless the quotient is exact.
  bool divide_by(const Term& divisor) {
    if (coefficient % divisor.coefficient != 0) return false;
    coefficient /= divisor.coefficient;
    return std::ranges::all_of(divisor.factors, [&](const auto& factor) {
      const auto same = std::ranges::find(factors, factor->text, &Factor::text);
      if (same == factors.end()) return false;
      factors.erase(same);
      return true;
    });
  }
};

namespace {

int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return std::max(product, -kUnbounded);
  return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
}

/// Adds two upper bounds, or two lower ones if `infinity` is negative.
int64_t add_bounds(int64_t a, int64_t b, int64_t infinity) {
  int64_t sum = 0;
  if (a == infinity || b == infinity) return infinity;
  if (!__builtin_add_overflow(a, b, &sum)) return std::max(sum, -kUnbounded);
  return a < 0 ? -kUnbounded : kUnbounded;
}

int64_t divide_bounds(int64_t a, int64_t b) {
  return a == kUnbounded || a == -kUnbounded ? a : floor_div(a, b);
}

/// Sizes are compared by their text, which can double with each operation on them.
constexpr size_t kLongestText = 1 << 14;
constexpr size_t kMostTerms = 256;

/// The bounds of an operation that is monotonic in each operand.
Bounds over_corners(Bounds a, Bounds b, int64_t (*operation)(int64_t, int64_t)) {
  const auto [low, high] = std::ranges::minmax({operation(a.min, b.min), operation(a.min, b.max),
                                                operation(a.max, b.min), operation(a.max, b.max)});
  return {low, high};
}

}  // namespace

Bounds intersect(Bounds a, Bounds b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }

std::string to_string(Bounds bounds) {
  if (bounds.max == kUnbounded) return fmt::format("at least {}", bounds.min);
  if (bounds.min == -kUnbounded) return fmt::format("at most {}", bounds.max);
  return fmt::format("from {} to {}", bounds.min, bounds.max);
}

VaryingSize::VaryingSize(Size varying)
    : Error(ErrorKind::Unsupported,
            fmt::format("the size {} varies, where only a fixed one is supported",
                        to_string(varying))),
      size(std::move(varying)) {}

std::optional<LinearSize> LinearSize::of(const Size& size) {
  Symbols symbols;
  size.collect_symbols(symbols);
  if (symbols.size() != 1) return std::nullopt;
  const auto& [name, bounds] = *symbols.begin();
  const auto at = [&, &symbol = name](int64_t value) {
    return size.substitute({{symbol, value}}).value();
  };
  const int64_t factor = at(2) - at(1);
  const LinearSize linear{name, bounds, factor, at(1) - factor};
  return factor > 0 && linear.size() == size ? std::optional(linear) : std::nullopt;
}

Size::Size(Factor factor)
    : Size(std::vector<Term>{{1, {std::make_shared<const Factor>(std::move(factor))}}}) {}

Size::Size(const std::vector<Term>& terms) {
  std::map<std::string, Term> merged;
  for (const Term& term : terms) {
    Term& like = merged.try_emplace(term.factors_text(), Term{0, term.factors}).first->second;
    like.coefficient = checked_add(like.coefficient, term.coefficient);
  }
  std::vector<Term> varying;
  size_t length = 0;
  for (auto& [text, term] : merged) {
    length += text.size();
    if (text.empty()) {
      constant_ = term.coefficient;
    } else if (term.coefficient != 0) {
      varying.push_back(std::move(term));
    }
  }
  if (length > kLongestText || varying.size() > kMostTerms)
    unsupported("a size depends on the inputs in too intricate a way");
  if (!varying.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(varying));
}

Size Size::symbol(const std::string& name, Bounds bounds) {
  require(!name.empty() && bounds.min <= bounds.max, "the size symbol '{}' has no valid range",
          name);
  return Size(Factor{name, bounds});
}

std::vector<Size::Term> Size::all_terms() const {
  std::vector<Term> terms = is_fixed() ? std::vector<Term>() : *terms_;
  if (constant_ != 0) terms.push_back({constant_, {}});
  return terms;
}

int64_t Size::fail_as_varying() const { throw VaryingSize(*this); }

Bounds Size::dynamic_bounds() const {
  Bounds sum{constant_, constant_};
  for (const Term& term : *terms_) {
    Bounds part{term.coefficient, term.coefficient};
    for (const auto& factor : term.factors)
      part = over_corners(part, factor->bounds, saturating_mul);
    sum = {add_bounds(sum.min, part.min, -kUnbounded), add_bounds(sum.max, part.max, kUnbounded)};
  }
  return sum;
}

size_t Size::hash() const {
  size_t hash = constant_;
  if (is_fixed()) return hash;
  for (const Term& term : *terms_) {
    hash = (hash * 1000003) + term.coefficient;
    for (const auto& factor : term.factors) hash += std::hash<std::string>()(factor->text);
  }
  return hash;
}

std::string Size::symbol_name() const {
  if (is_fixed()) return "";
  const Factor& first = *terms_->front().factors.front();
  return first.operation == nullptr && first.text == to_string(*this) ? first.text : "";
}

Size Size::substitute(const Bindings& bindings) const {
  if (is_fixed()) return *this;
  Size sum = constant_;
  for (const Term& term : *terms_) {
    Size part = term.coefficient;
    for (const auto& factor : term.factors) {
      if (const auto bound = bindings.find(factor->text); bound != bindings.end()) {
        part = part * bound->second;
      } else if (factor->operation != nullptr) {
        part = part * factor->operation(factor->left.substitute(bindings),
                                        factor->right.substitute(bindings));
      } else {
        part = part * Size(*factor);
      }
    }
    sum = sum + part;
  }
  return sum;
}

void Size::collect_symbols(Symbols& symbols) const {
  if (is_fixed()) return;
  for (const Term& term : *terms_) {
    for (const auto& factor : term.factors) {
      if (factor->operation == nullptr) symbols.emplace(factor->text, factor->bounds);
      factor->left.collect_symbols(symbols);
      factor->right.collect_symbols(symbols);
    }
  }
}

Size::Operation Size::split() const {
  std::vector<Term> terms = all_terms();
  Term last = terms.back();
  terms.pop_back();
  if (!terms.empty()) return {Operation::Add, Size(terms), Size({last})};
  if (last.coefficient != 1)
    return {Operation::Mul, Size({Term{1, last.factors}}), last.coefficient};
  const std::shared_ptr<const Factor> factor = last.factors.back();
  last.factors.pop_back();
  if (!last.factors.empty()) return {Operation::Mul, Size({last}), Size(*factor)};
  return {factor->is_minimum() ? Operation::Min : Operation::FloorDiv, factor->left, factor->right};
}

const Size::Factor* Size::only_factor() const {
  if (is_fixed() || terms_->size() > 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Size::is_at_most(const Size& other) const {
  if ((*this - other).bounds().max <= 0) return true;
  const Factor* factor = only_factor();
  return factor != nullptr && factor->is_minimum() &&
         ((factor->left + constant_).is_at_most(other) ||
          (factor->right + constant_).is_at_most(other));
}

bool operator==(const Size& a, const Size& b) {
  if (a.constant_ != b.constant_ || a.is_fixed() != b.is_fixed()) return false;
  const auto same_term = [](const Size::Term& x, const Size::Term& y) {
    return x.coefficient == y.coefficient &&
           std::ranges::equal(x.factors, y.factors, {}, &Size::Factor::text, &Size::Factor::text);
  };
  return a.terms_ == b.terms_ || std::ranges::equal(*a.terms_, *b.terms_, same_term);
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_fixed() || b.is_fixed()) {
    Size sum = a.is_fixed() ? b : a;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Size::Term> terms = a.all_terms();
  std::ranges::move(b.all_terms(), std::back_inserter(terms));
  return Size(terms);
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return checked_mul(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Size::Term> terms;
  for (const Size::Term& left : a.all_terms()) {
    for (const Size::Term& right : b.all_terms()) {
      Size::Term both{checked_mul(left.coefficient, right.coefficient), {}};
      std::ranges::merge(left.factors, right.factors, std::back_inserter(both.factors), {},
                         &Size::Factor::text, &Size::Factor::text);
      terms.push_back(std::move(both));
    }
  }
  return Size(terms);
}

Size floor_div(const Size& a, const Size& b) {
  const Bounds divisor = b.bounds();
  // A divisor must be positive, which its bounds may be too loose to show until it has a value.
  require(divisor.max > 0, "a size is divided by {}", to_string(b));
  if (a.is_fixed() && b.is_fixed()) return floor_div(a.constant_, b.constant_);
  if (a == b) return 1;
  if (b.is_fixed()) {
    // One spelling for the sizes of strided windows: (n + 1) // 2 is (n - 1) // 2 + 1, and a
    // quotient of a quotient is one quotient.
    if (const int64_t whole = floor_div(a.constant_, b.constant_); whole != 0)
      return floor_div(a - (b * whole), b) + whole;
    const Size::Factor* inner = a.only_factor();
    if (inner != nullptr && inner->operation != nullptr && !inner->is_minimum() &&
        inner->right.is_fixed())
      return floor_div(inner->left + (inner->right * a.constant_), inner->right * b);
  }
  // Terms that the divisor goes into leave the quotient: (4n + 3) // 2 is 2n + 3 // 2.
  const std::vector<Size::Term> divisor_terms = b.all_terms();
  std::vector<Size::Term> whole;
  std::vector<Size::Term> rest;
  for (const Size::Term& term : a.all_terms()) {
    Size::Term quotient = term;
    const bool exact = divisor_terms.size() == 1 && quotient.divide_by(divisor_terms[0]);
    (exact ? whole : rest).push_back(exact ? quotient : term);
  }
  const Size remainder(rest);
  const Bounds bounds = over_corners(
      remainder.bounds(), {std::max<int64_t>(divisor.min, 1), divisor.max}, divide_bounds);
  if (bounds.min == bounds.max) return Size(whole) + bounds.min;
  const std::string text = fmt::format("(({})//({}))", to_string(remainder), to_string(b));
  return Size(whole) + Size(Size::Factor{text, bounds, floor_div, remainder, b});
}

Size min(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return std::min(a.constant_, b.constant_);
  // Two constants this far apart would overflow their difference.
  if (a.bounds().max <= b.bounds().min) return a;
  if (b.bounds().max <= a.bounds().min) return b;
  if (a.is_at_most(b)) return a;
  if (b.is_at_most(a)) return b;
  const auto [first, second] = std::ranges::minmax({to_string(a), to_string(b)});
  const Bounds bounds{std::min(a.bounds().min, b.bounds().min),
                      std::min(a.bounds().max, b.bounds().max)};
  return Size(Size::Factor{fmt::format("min({}, {})", first, second), bounds, min, a, b});
}

Size max(const Size& a, const Size& b) {
  if (a.is_fixed() && b.is_fixed()) return std::max(a.constant_, b.constant_);
  return -min(-a, -b);
}

std::string to_string(const Size& size) {
  if (size.is_fixed()) return std::to_string(size.constant_);
  std::string text;
  for (const Size::Term& term : size.all_terms()) {
    const int64_t magnitude = std::abs(term.coefficient);
    if (!text.empty()) text += term.coefficient < 0 ? " - " : " + ";
    if (text.empty() && term.coefficient < 0) text += "-";
    if (magnitude != 1 || term.factors.empty()) text += std::to_string(magnitude);
    if (magnitude != 1 && !term.factors.empty()) text += "*";
    text += term.factors_text();
  }
  return text;
}

Size element_count(const Shape& shape) {
  int64_t fixed = 1;
  Size dynamic = 1;
  for (const Size& size : shape) {
    if (size.is_fixed()) {
      fixed = checked_mul(fixed, size.value());
    } else {
      dynamic = dynamic * size;
    }
  }
  return dynamic * fixed;
}

bool is_fixed(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_fixed); }

Dims fixed_dims(const Shape& shape) {
  Dims dims(shape.size());
  std::ranges::transform(shape, dims.begin(), &Size::value);
  return dims;
}

Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }

Dims largest_dims(const Shape& shape) {
  Dims dims(shape.size());
  std::ranges::transform(shape, dims.begin(), [](const Size& size) { return size.bounds().max; });
  return dims;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Size& size : shape) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

}  // namespace taper
