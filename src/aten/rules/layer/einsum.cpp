// Einstein sums, and the products that are special cases of them.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"

namespace taper::aten::layer {
namespace {

/// A tensor with a letter for each axis.
struct Labeled {
  Value value;
  std::string axes;

  bool has(char letter) const { return axes.find(letter) != std::string::npos; }
  const Size& size(char letter) const { return value.shape()[axes.find(letter)]; }

  /// With the diagonal of the axes that share a letter.
  Labeled without_repeats() const {
    for (int64_t second = 0; second < std::ssize(axes); ++second) {
      const auto first = static_cast<int64_t>(axes.find(axes[second]));
      if (first == second) continue;
      const Size size = value.size(first);
      const Value square = flatten(move_axis(value, second, first + 1), first, first + 1);
      const Value steps = iota(value.builder(), size) * integer(value.builder(), size + 1);
      return Labeled{gather(square, first, {steps}), std::string(axes).erase(second, 1)}
          .without_repeats();
    }
    return *this;
  }

  /// With exactly these axes: the others are summed, and missing ones have size 1.
  Value arranged(const std::string& wanted) const {
    Labeled kept{value, ""};
    Dims summed;
    for (size_t k = 0; k < axes.size(); ++k) {
      if (wanted.find(axes[k]) == std::string::npos) {
        summed.push_back(static_cast<int64_t>(k));
      } else {
        kept.axes += axes[k];
      }
    }
    kept.value = squeeze(sum(value, summed), summed);
    Dims order;
    for (const char letter : wanted) {
      if (!kept.has(letter)) kept = {unsqueeze(kept.value, -1), kept.axes + letter};
      order.push_back(static_cast<int64_t>(kept.axes.find(letter)));
    }
    return permute(kept.value, order);
  }
};

/// Multiplies two terms, and sums over the letters that are not in `needed`.
Labeled contract(const Labeled& a, const Labeled& b, const std::string& needed) {
  std::string batch, rows, columns, inner;
  const auto is_needed = [&](char letter) { return needed.find(letter) != std::string::npos; };
  for (const char letter : a.axes) {
    if (b.has(letter)) (is_needed(letter) ? batch : inner) += letter;
    if (!b.has(letter) && is_needed(letter)) rows += letter;
  }
  for (const char letter : b.axes) {
    if (!a.has(letter) && is_needed(letter)) columns += letter;
  }
  const auto sizes = [](Value x, size_t first, size_t count) {
    const std::span<const Size> part = std::span(x.shape()).subspan(first, count);
    return Shape(part.begin(), part.end());
  };
  const auto matrices = [&](Value x, size_t row_axes) {
    Shape shape = sizes(x, 0, batch.size());
    shape.push_back(element_count(sizes(x, batch.size(), row_axes)));
    shape.push_back(
        element_count(sizes(x, batch.size() + row_axes, x.rank() - batch.size() - row_axes)));
    return reshape(x, shape);
  };
  // An axis of size 1 broadcasts, so the other term is summed on its own.
  std::erase_if(inner, [&](char letter) { return (a.size(letter) == 1) != (b.size(letter) == 1); });
  const Value left = a.arranged(batch + rows + inner);
  const Value right = b.arranged(batch + inner + columns);
  Value result = matmul(matrices(left, rows.size()), matrices(right, inner.size()));
  result = unflatten(result, -2, sizes(left, batch.size(), rows.size()));
  return {unflatten(result, -1, sizes(right, batch.size() + inner.size(), columns.size())),
          batch + rows + columns};
}

/// Spells "..." out as `count` letters of its own, which line up from the right.
std::string spell_ellipsis(std::string term, int64_t count) {
  constexpr std::string_view kSpare = "0123456789!#$%&*";
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  return term.replace(dots, 3, kSpare.substr(kSpare.size() - std::max<int64_t>(count, 0)));
}

/// Multiplies the terms from the left, and sums each letter as soon as no later term needs it.
Value sum_of_products(const std::vector<Labeled>& terms, const std::string& wanted) {
  require(!terms.empty(), "there are no operands");
  Labeled result = terms[0];
  for (size_t k = 1; k < terms.size(); ++k) {
    std::string needed = wanted;
    for (size_t later = k + 1; later < terms.size(); ++later) needed += terms[later].axes;
    result = contract(result, terms[k], needed);
  }
  return result.arranged(wanted);
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, sorted.
std::string implicit_result(std::string inputs) {
  std::ranges::sort(inputs);
  std::string result = "...";
  for (const char letter : inputs) {
    if (letter >= 'A' && std::ranges::count(inputs, letter) == 1) result += letter;
  }
  return result;
}

Value einsum(std::string equation, const Values& tensors, const std::optional<Dims>& /*path*/) {
  std::erase(equation, ' ');
  if (equation.find("->") == std::string::npos) equation += "->" + implicit_result(equation);
  const size_t arrow = equation.find("->");
  std::vector<Labeled> terms;
  int64_t ellipsis = 0;
  size_t start = 0;
  for (const Value& tensor : tensors) {
    require(start <= arrow, "the equation '{}' has too few terms", equation);
    const std::string term =
        equation.substr(start, std::min(equation.find(',', start), arrow) - start);
    const int64_t hidden = tensor.rank() + 3 - std::ssize(term);
    if (term.find("...") != std::string::npos) ellipsis = std::max(ellipsis, hidden);
    const std::string axes = spell_ellipsis(term, std::min(hidden, tensor.rank()));
    require(std::ssize(axes) == tensor.rank(), "the term '{}' does not fit rank {}", term,
            tensor.rank());
    terms.push_back(Labeled{tensor, axes}.without_repeats());
    start += term.size() + 1;
  }
  return sum_of_products(terms, spell_ellipsis(equation.substr(arrow + 2), ellipsis));
}

/// `count` letters from `first` on, less those at these positions.
std::string letters(char first, int64_t count, const Dims& omitted = {}) {
  std::string all;
  for (int64_t k = 0; k < count; ++k) {
    const auto is_this = [&](int64_t axis) { return wrap_axis(axis, count) == k; };
    if (std::ranges::none_of(omitted, is_this)) all += static_cast<char>(first + k);
  }
  return all;
}

Value tensordot(Value a, Value b, const Dims& of_a, const Dims& of_b) {
  require(of_a.size() == of_b.size(), "the lists of dimensions differ in length");
  require(of_a.empty() || std::min(a.rank(), b.rank()) > 0, "a rank-0 tensor has no dimensions");
  const std::string left = letters('a', a.rank());
  std::string right = letters('A', b.rank());
  for (size_t k = 0; k < of_a.size(); ++k)
    right[wrap_axis(of_b[k], b.rank())] = left[wrap_axis(of_a[k], a.rank())];
  return sum_of_products({{a, left}, {b, right}},
                         letters('a', a.rank(), of_a) + letters('A', b.rank(), of_b));
}

Value inner(Value a, Value b) {
  if (a.rank() > 0 && b.rank() > 0) return tensordot(a, b, {-1}, {-1});
  const DType dtype = result_type({a, b});
  return cast(a, dtype) * cast(b, dtype);
}

/// Each list says which axes of the whole product its operand lacks.
Value trilinear(Value a, Value b, Value c, const Dims& not_in_a, const Dims& not_in_b,
                const Dims& not_in_c, const Dims& summed, int64_t /*unroll_dim*/) {
  const int64_t rank = a.rank() + std::ssize(not_in_a);
  const auto term = [&](Value x, const Dims& absent) {
    const std::string axes = letters('a', rank, absent);
    require(std::ssize(axes) == x.rank(), "an operand does not fit its list of dimensions");
    return Labeled{x, axes};
  };
  return sum_of_products({term(a, not_in_a), term(b, not_in_b), term(c, not_in_c)},
                         letters('a', rank, summed));
}

}  // namespace

void add_einsum_rules(Rules& rules) {
  rules.add("einsum", einsum);
  rules.add("tensordot", tensordot);
  rules.add("inner", inner);
  rules.add("_trilinear", trilinear);
  rules.add("bilinear", [](Value a, Value b, Value weight, MaybeValue bias) {
    const Value result = einsum("...i,oij,...j->...o", {a, weight, b}, {});
    return bias ? result + *bias : result;
  });
}

}  // namespace taper::aten::layer
