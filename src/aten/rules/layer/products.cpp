// Matrix products and attention.
#include <cmath>

#include "aten/rules/layer/families.h"
#include "base/check.h"

namespace taper::aten {
namespace {

using std::optional;

/// The rows of a stack of matrices form one matrix.
Value as_rows(Value x) { return flatten(with_rank(x, 2), 0, -2); }

Value from_rows(Value rows, Value like) {
  Shape shape = like.shape();
  shape.back() = rows.size(1);
  return reshape(rows, shape);
}

/// A vector serves as a row on the left and as a column on the right, and that axis is dropped.
Value product(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "a matrix product takes no scalars");
  if (b.rank() == 1) return squeeze(product(a, unsqueeze(b, 1)), {-1});
  if (b.rank() == 2) return from_rows(matmul(as_rows(a), b), a);
  return a.rank() == 1 ? squeeze(matmul(a, b), {-2}) : matmul(a, b);
}

Value linear(Value x, Value weight, optional<Value> bias) {
  const bool bias_is_row = bias && bias->rank() == 1 && weight.rank() == 2 && x.rank() > 0;
  if (bias_is_row) return from_rows(matmul(as_rows(x), transpose(weight, 0, 1)) + *bias, x);
  const Value result = product(x, transpose(weight, 0, -1));
  return bias ? result + *bias : result;
}

Value add_product(Value x, Value a, Value b, Operand beta, Operand alpha) {
  const Value scaled = product(a, b) * alpha.as(a.dtype());
  // With beta 0, PyTorch ignores even a NaN in x.
  return beta.number() == 0 ? scaled : scaled + (x * beta.as(x.dtype()));
}

/// A tensor with a letter for each axis.
struct Labelled {
  Value value;
  std::string axes;

  bool has(char letter) const { return axes.find(letter) != std::string::npos; }

  /// With exactly these axes: the others are summed, and missing ones have size 1.
  Value arranged(const std::string& wanted) const {
    Labelled kept{value, ""};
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
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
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

Value einsum(std::string equation, const Values& tensors, const optional<Dims>& /*path*/) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos)
    unsupported("the equation '{}' needs an explicit result after '->'", equation);
  std::vector<Labelled> terms;
  int64_t ellipsis = 0;
  size_t start = 0;
  for (const Value& tensor : tensors) {
    require(start <= arrow, "the equation '{}' has too few terms", equation);
    const std::string term =
        equation.substr(start, std::min(equation.find(',', start), arrow) - start);
    const int64_t hidden = tensor.rank() + 3 - std::ssize(term);
    if (term.find("...") != std::string::npos) ellipsis = std::max(ellipsis, hidden);
    const std::string& axes =
        terms.emplace_back(Labelled{tensor, spell_ellipsis(term, std::min(hidden, tensor.rank()))})
            .axes;
    require(std::ssize(axes) == tensor.rank(), "the term '{}' does not fit rank {}", term,
            tensor.rank());
    if (std::ranges::any_of(axes,
                            [&](char letter) { return std::ranges::count(axes, letter) > 1; })) {
      unsupported("the term '{}' repeats a letter", term);
    }
    start += term.size() + 1;
  }
  require(!terms.empty(), "there are no operands");
  const std::string wanted = spell_ellipsis(equation.substr(arrow + 2), ellipsis);
  Labelled result = terms[0];
  for (size_t k = 1; k < terms.size(); ++k) {
    std::string needed = wanted;
    for (size_t later = k + 1; later < terms.size(); ++later) needed += terms[later].axes;
    result = contract(result, terms[k], needed);
  }
  return result.arranged(wanted);
}

Value attention(Value q, Value k, Value v, optional<Value> mask, double dropout, bool causal,
                optional<double> scale, bool /*enable_gqa*/) {
  if (dropout > 0)
    throw Error(ErrorKind::Unsupported, "attention has dropout", "",
                "call model.eval() before exporting");
  Builder& builder = q.builder();
  Value bias = mask.value_or(scalar(q, 0));
  if (bias.dtype() == DType::Bool) bias = select(bias, scalar(q, 0), scalar(q, -kInfinity));
  bias = cast(bias, q.dtype());
  if (causal)
    bias = select(iota(builder, k.size(-2)) <= unsqueeze(iota(builder, q.size(-2)), 1), bias,
                  scalar(q, -kInfinity));

  // The axes before the heads broadcast, and become one. A single query head broadcasts too.
  for (const Value other : {k, v}) {
    q = with_rank(q, other.rank());
    Shape wide = q.shape();
    for (int64_t axis = 3; axis <= other.rank(); ++axis) {
      if (q.size(-axis) == 1) wide.end()[-axis] = other.size(-axis);
    }
    q = expand(q, wide);
  }
  const Shape outer = with_rank(q, 4).shape();
  const auto rank_four = [&](Value x) {
    x = with_rank(x, std::ssize(outer));
    Shape shape = x.shape();
    std::copy(outer.begin(), outer.end() - 3, shape.begin());
    return flatten(expand(x, shape), 0, -4);
  };
  const prim::Attention op{scale ? *scale : 1 / std::sqrt(static_cast<double>(q.size(-1).value())),
                           true};
  Shape shape = q.shape();
  shape.back() = v.size(-1);
  return reshape(builder.add(op, {rank_four(q), rank_four(k), rank_four(v), rank_four(bias)}),
                 shape);
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules.add("matmul mm bmm mv dot", product);
  rules.add("linear", linear);
  rules.add("addmm baddbmm addmv", add_product);
  rules.add("outer", [](Value a, Value b) {
    const DType dtype = promote_types(a.dtype(), b.dtype());
    return unsqueeze(cast(a, dtype), 1) * cast(b, dtype);
  });
  rules.add("einsum", einsum);
  rules.add("scaled_dot_product_attention", attention);
}

}  // namespace taper::aten
