#include "passes/decompose.h"

#include <cmath>
#include <utility>

#include "base/elements.h"
#include "base/integers.h"
#include "graph/evaluate.h"
#include "graph/resampling.h"
#include "passes/simplify_quantized.h"

namespace taper {
namespace {

using prim::Softmax;
using prim::Unary;

Rewritten decompose_activation(Unary::Kind kind, Value x) {
  if (kind == Unary::Silu) return x * sigmoid(x);
  if (kind == Unary::HardSigmoid) return clamp(x + 3, 0, 6) / 6;
  if (kind == Unary::HardSwish) return x * clamp(x + 3, 0, 6) / 6;
  return std::nullopt;
}

Value decompose_safe_softmax(Value x, int64_t axis) {
  const Value any_unmasked = reduce(prim::Reduce::Max, ~equal(x, scalar(x, -kInfinity)), {axis});
  return select(~any_unmasked, scalar(x, 0), softmax(Softmax::Plain, x, axis));
}

Value decompose_norm(const prim::Norm& norm, Value x, Value scale, Value shift) {
  if (norm.centered) x = x - mean(x, {-1});
  x = x * rsqrt(mean(x * x, {-1}) + norm.epsilon);
  if (splat_value(scale) != 1) x = x * scale;
  return splat_value(shift) == 0 ? x : x + shift;
}

Value decompose_attention(const prim::Attention& attention, Value q, Value k, Value v, Value mask) {
  const Size group = floor_div(q.size(1), k.size(1));
  Value scores = matmul(q * attention.scale, transpose(repeat_each(k, 1, group), 2, 3));
  if (splat_value(mask) != 0) scores = scores + mask;
  return matmul(softmax(attention.safe ? Softmax::Safe : Softmax::Plain, scores, 3),
                repeat_each(v, 1, group));
}

/// The same sums as `resize_taps` gives, for an axis of dynamic size.
Value resize_dynamic_axis(const prim::Resize& resize, Value x, int64_t axis) {
  using prim::Binary;
  using prim::Resize;
  Builder& builder = x.builder();
  const Value from = integer(builder, x.size(axis));
  const Value to = integer(builder, resize.sizes[axis - 2]);
  const Value outputs = iota(builder, resize.sizes[axis - 2]);
  if (resize.kind == Resize::Area) {
    const Value sources = unsqueeze(iota(builder, x.size(axis)), 1);
    const Value covers = cast(binary(Binary::And, outputs * from < (sources + 1) * to,
                                     sources * to < (outputs + 1) * from),
                              x.dtype());
    return move_axis(matmul(move_axis(x, axis, -1), covers / sum(covers, {0})), -1, axis);
  }

  const auto real = [](Value whole) { return cast(whole, DType::Float32); };
  Value step = real(from) / real(to);
  if (resize.align_corners) {
    step = real(from - 1) / real(binary(Binary::Max, to - 1, scalar(to, 1)));
  } else if (resize.factors[axis - 2] > 0) {
    step = scalar(step, 1 / resize.factors[axis - 2]);
  }
  const auto at = [&](Value position) {
    const Value index = binary(Binary::Max, cast(position, DType::Int64), scalar(to, 0));
    return gather(x, axis, {binary(Binary::Min, index, from - 1)});
  };
  const auto weight = [&](Value fraction) {
    return along_axis(cast(fraction, x.dtype()), axis, x.rank());
  };
  const Value corner = real(outputs) * step;
  const Value center = (real(outputs) + 0.5) * step;
  if (resize.kind == Resize::Nearest) return at(corner);
  if (resize.kind == Resize::NearestExact) return at(center);

  Value position = resize.align_corners ? corner : center - 0.5;
  if (resize.kind == Resize::Linear)
    position = select(equal(from, to), real(outputs), clamp(position, 0, kInfinity));
  const Value left = unary(Unary::Floor, position);
  const Value t = position - left;
  if (resize.kind == Resize::Linear) return (at(left) * weight(1 - t)) + (at(left + 1) * weight(t));
  const auto near = [&](Value d) {
    return weight((((d * (kCubic + 2)) - (kCubic + 3)) * d * d) + 1);
  };
  const auto far = [&](Value d) { return weight((((((d - 5) * d) + 8) * d) - 4) * kCubic); };
  return (at(left - 1) * far(t + 1)) + (at(left) * near(t)) + (at(left + 1) * near(1 - t)) +
         (at(left + 2) * far(2 - t));
}

/// Along each axis, a weighted sum of gathers.
Value decompose_resize(const prim::Resize& resize, Value x) {
  Builder& builder = x.builder();
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    if (!x.size(axis).is_fixed() || !resize.sizes[axis - 2].is_fixed()) {
      x = resize_dynamic_axis(resize, x, axis);
      continue;
    }
    const auto taps = resize_taps(resize, axis - 2, x.size(axis).value());
    const Dims length = {std::ssize(taps)};
    size_t terms = 1;
    for (const std::vector<Tap>& row : taps) terms = std::max(terms, row.size());
    Rewritten total;
    for (size_t term = 0; term < terms; ++term) {
      Dims sources;
      std::vector<double> weights;
      for (const std::vector<Tap>& row : taps) {
        sources.push_back(row[std::min(term, row.size() - 1)].source);
        weights.push_back(term < row.size() ? row[term].weight : 0);
      }
      Value part = gather(x, axis, {builder.constant(narrow(sources, DType::Int64, length))});
      if (terms > 1)
        part =
            part * along_axis(builder.constant(narrow(weights, x.dtype(), length)), axis, x.rank());
      total = total ? *total + part : part;
    }
    x = total.value_or(x);
  }
  return x;
}

/// Each of the `stride` phases of the output is an ordinary convolution with every stride-th tap,
/// so one convolution makes them all as extra channels, which then interleave.
Value decompose_transposed(const prim::TransposedConvolution& op, Value result) {
  const int64_t spatial = std::ssize(op.windows);
  const Value original = result.operand(1);
  const Size& outputs = original.size(1);
  const Size inputs = floor_div(original.size(0), op.groups);
  // [groups, phases..., outputs, inputs, taps...], gaining a phase axis for each spatial one.
  Value weight = transpose(unflatten(original, 0, {op.groups, inputs}), 1, 2);
  prim::Convolution convolution{{}, op.groups};
  Shape phases;
  for (int64_t k = 0; k < spatial; ++k) {
    const prim::Window& window = op.windows[k];
    const int64_t axis = k - spatial;
    const int64_t taps = ceil_div(window.span(), window.stride);
    const Value spread =
        flatten(pad(unsqueeze(weight, axis), axis, 0, window.dilation - 1), axis - 1, axis);
    const Value whole = pad(spread, axis, 0, (taps * window.stride) - spread.size(axis));
    weight = flip(move_axis(unflatten(whole, axis, {taps, window.stride}), axis, k + 1), axis);
    const int64_t extra = ceil_div(std::max<int64_t>(-window.pad_after, 0), window.stride);
    convolution.windows.push_back(
        {.size = taps, .pad_before = taps - 1, .pad_after = taps - 1 + extra});
    phases.emplace_back(window.stride);
  }
  const Value bias =
      repeat_each(reshape(result.operand(2), {op.groups, 1, outputs}), 1, element_count(phases));
  Value image = result.builder().add(
      convolution, {result.operand(0), flatten(weight, 0, spatial + 1), flatten(bias, 0, 2)});

  Shape channels = {op.groups};
  channels.insert(channels.end(), phases.begin(), phases.end());
  channels.push_back(outputs);
  image = unflatten(image, 1, channels);
  for (int64_t k = 0; k < spatial; ++k) image = move_axis(image, 2, k - spatial);
  // Built in NHWC order, so that the one copy leaves it ready for the next convolution.
  image = move_axis(move_axis(image, 1, -1), 1, -1);
  Shape shape = {image.size(0)};
  for (int64_t k = 0; k < spatial; ++k) shape.push_back(image.size((2 * k) + 1) * phases[k]);
  shape.push_back(result.size(1));
  image = move_axis(reshape(image, shape), -1, 1);
  for (int64_t k = 0; k < spatial; ++k)
    image = slice(image, k + 2, op.windows[k].pad_before, result.size(k + 2));
  return image;
}

Value decompose_padding(prim::Convolution convolution, std::vector<Value> operands) {
  prim::Pad padding{{0, 0}, {0, 0}, 0};
  for (prim::Window& window : convolution.windows) {
    padding.before.emplace_back(std::exchange(window.pad_before, 0));
    padding.after.emplace_back(std::exchange(window.pad_after, 0));
  }
  operands[0] = operands[0].builder().add(padding, {operands[0]});
  return operands[0].builder().add(convolution, operands);
}

}  // namespace

Rewritten decompose(Value x) {
  if (x.node().op.is_quantization()) return decompose_quantization(x);
  const std::vector<Value> in = x.operands();
  if (const auto* op = x.as<Unary>()) return decompose_activation(op->kind, in[0]);
  if (const auto* op = x.as<Softmax>(); op != nullptr && op->kind == Softmax::Safe)
    return decompose_safe_softmax(in[0], op->axis);
  if (const auto* op = x.as<prim::Norm>()) return decompose_norm(*op, in[0], in[1], in[2]);
  if (const auto* op = x.as<prim::Attention>())
    return decompose_attention(*op, in[0], in[1], in[2], in[3]);
  if (const auto* op = x.as<prim::Resize>()) return decompose_resize(*op, in[0]);
  if (const auto* op = x.as<prim::TransposedConvolution>()) return decompose_transposed(*op, x);
  if (const auto* op = x.as<prim::Convolution>()) return decompose_padding(*op, in);
  return std::nullopt;
}

Value zero_fully_masked_rows(Value x, Value scores, int64_t axis) {
  const Value fully_masked =
      equal(reduce(prim::Reduce::Max, scores, {axis}), scalar(x, -kInfinity));
  const bool has_none =
      fully_masked.is_constant() &&
      std::ranges::count(widen<int64_t>(evaluate_constant(x.builder().graph(), fully_masked.id())),
                         1) == 0;
  return has_none ? x : select(fully_masked, scalar(x, 0), x);
}

Value decompose_by_mask(const prim::Attention& op, const Values& operands) {
  const Value mask = operands[3];
  const Value plain =
      decompose_attention({op.scale, false}, operands[0], operands[1], operands[2], mask);
  const bool is_unmasked = std::isfinite(splat_value(mask).value_or(kInfinity));
  return op.safe && !is_unmasked ? zero_fully_masked_rows(plain, mask, 3) : plain;
}

Value as_two_dimensional(Value x) {
  std::vector<Value> operands = x.operands();
  for (Value& operand : operands) operand = operand.rank() == 3 ? unsqueeze(operand, 2) : operand;
  const Primitive op = x.node().op.visit([](auto copy) -> Primitive {
    if constexpr (requires { copy.windows; })
      copy.windows.insert(copy.windows.begin(), prim::Window{});
    if constexpr (requires { copy.factors; }) {
      copy.sizes.insert(copy.sizes.begin(), 1);
      copy.factors.insert(copy.factors.begin(), copy.factors[0] > 0 ? 1 : 0);
    }
    return copy;
  });
  return squeeze(x.builder().add(op, operands), {2});
}

Value join_in_runs(const Values& parts, int64_t axis, int64_t most) {
  Values runs;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto end = first + std::min<int64_t>(parts.end() - first, most);
    runs.push_back(concat({first, end}, axis));
    first = end;
  }
  return concat(runs, axis);
}

}  // namespace taper
