// Folds what stands around a convolution or a norm into its weights and windows.
#include <cmath>

#include "base/elements.h"
#include "base/layout.h"
#include "graph/evaluate.h"
#include "passes/patterns.h"

namespace taper {
namespace {

using prim::Binary;

/// The constant as a vector along one axis of `x`, if it varies along no other.
Rewritten as_vector(Value constant, Value x, int64_t axis) {
  if (!constant.is_constant() || !x.size(axis).is_fixed() ||
      element_count(constant.shape()) != constant.size(axis))
    return std::nullopt;
  return expand(flatten(constant, 0, -1), {x.size(axis)});
}

/// An infinite scale would turn a sum of terms with mixed signs into NaN.
bool is_finite(Value constant) {
  return std::ranges::all_of(
      widen<double>(evaluate_constant(constant.builder().graph(), constant.id())),
      [](double value) { return std::isfinite(value); });
}

/// An output whose weights are whole numbers counts exactly, which it would not once they are
/// scaled.
bool has_whole_output(Value weight) {
  const Tensor filter = contiguous(evaluate_constant(weight.builder().graph(), weight.id()));
  const int64_t k_size = product(std::span(filter.shape()).subspan(1));
  bool found = false;
  for (int64_t first = 0; !found && first < filter.element_count(); first += k_size) {
    bool is_whole = true;
    bool is_zero = true;
    for (int64_t at = first; is_whole && at < first + k_size; ++at) {
      double value = 0;
      load_elements<double>(filter.dtype(), filter.data(), at, 1, {&value, 1});
      is_whole = value == std::trunc(value);
      is_zero = is_zero && value == 0;
    }
    found = is_whole && !is_zero;
  }
  release_sources(weight.builder().graph(), weight.id());
  return found;
}

Value scaled_weight(Value layer, Value scale) {
  const Value weight = layer.operand(1);
  const auto* transposed = layer.as<prim::TransposedConvolution>();
  if (transposed == nullptr) return weight * along_axis(scale, 0, weight.rank());
  const int64_t groups = transposed->groups;
  const Value grouped = reshape(weight, {groups, floor_div(weight.size(0), groups), weight.size(1),
                                         flatten(weight, 2, -1).size(2)});
  return reshape(grouped * reshape(scale, {groups, 1, weight.size(1), 1}), weight.shape());
}

}  // namespace

Rewritten fold_scale_and_shift(Value x, const Uses& uses) {
  if (!is(x, Binary::Mul) && !is(x, Binary::Add)) return std::nullopt;
  const Value layer = x.operand(0);
  const Primitive& op = layer.node().op;
  if (!op.is<prim::Convolution, prim::TransposedConvolution, prim::Norm>() ||
      !uses.is_single(layer) || layer.shape() != x.shape() || !layer.operand(1).is_constant() ||
      !layer.operand(2).is_constant() || layer.operand(1).as<prim::Dequantize>() != nullptr) {
    return std::nullopt;
  }
  // One number added to every channel may be the start of an activation.
  if (number_applied(x, Binary::Add) && x.size(op.is<prim::Norm>() ? -1 : 1) != 1)
    return std::nullopt;
  const Rewritten vector = as_vector(x.operand(1), x, op.is<prim::Norm>() ? -1 : 1);
  if (!vector || !is_finite(*vector)) return std::nullopt;
  const Value bias = layer.operand(2);
  if (is(x, Binary::Add))
    return x.builder().add(op, {layer.operand(0), layer.operand(1), bias + *vector});
  if (!op.is<prim::Norm>() && has_whole_output(layer.operand(1))) return std::nullopt;
  return x.builder().add(op, {layer.operand(0), scaled_weight(layer, *vector),
                              splat_value(bias) == 0 ? bias : bias * *vector});
}

Rewritten fold_padding(Value x, const Uses& /*uses*/) {
  const auto* convolution = x.as<prim::Convolution>();
  const auto* pad = convolution != nullptr ? x.operand(0).as<prim::Pad>() : nullptr;
  if (pad == nullptr || pad->value != 0 || !is_fixed(pad->before) || !is_fixed(pad->after))
    return std::nullopt;
  const Value image = x.operand(0).operand(0);
  if (image.size(0) != x.size(0) || image.size(1) != x.operand(0).size(1) ||
      element_count(image.shape()) == 0)
    return std::nullopt;
  prim::Convolution padded = *convolution;
  for (size_t axis = 0; axis < padded.windows.size(); ++axis) {
    padded.windows[axis].pad_before += pad->before[axis + 2].value();
    padded.windows[axis].pad_after += pad->after[axis + 2].value();
  }
  return x.builder().add(padded, {image, x.operand(1), x.operand(2)});
}

}  // namespace taper
