#include "base/elements.h"
#include "emit/accurate_sums.h"
#include "emit/emit.h"
#include "emit/kernel_calls.h"
#include "emit/quantized_calls.h"
#include "graph/composite.h"
#include "passes/decompose.h"

namespace taper::emit {
namespace {

/// The kernels take one batch axis at most, and do not broadcast it.
Rewritten lower_matmul(Value x) {
  // With nothing to sum, ExecuTorch leaves the result unwritten.
  if (x.operand(0).size(-1) == 0) return full(x, x.shape(), 0);
  const bool fits =
      x.rank() == 2 || (x.rank() == 3 && x.operand(0).size(0) == x.operand(1).size(0));
  if (fits) return std::nullopt;
  const auto stacked = [&](Value operand) {
    Shape shape = x.shape();
    std::copy(operand.shape().end() - 2, operand.shape().end(), shape.end() - 2);
    return flatten(expand(operand, shape), 0, -3);
  };
  return reshape(matmul(stacked(x.operand(0)), stacked(x.operand(1))), x.shape());
}

/// Only `flip` goes backwards.
Rewritten lower_slice(const prim::Slice& op, Value x) {
  if (op.step > 0 || (op.step == -1 && op.length == x.size(op.axis))) return std::nullopt;
  const Size first = op.length == 0 ? 0 : op.start + ((op.length - 1) * op.step);
  return flip(slice(x, op.axis, first, op.length, -op.step), op.axis);
}

/// The kernels for several indices, and for scattering, count a negative index from the end.
/// Where PyTorch would fail, so must they: such an index is moved out of range.
template <typename Op>
Rewritten as_wrapping(Op op, Value x, size_t first_index) {
  if (op.wraps) return std::nullopt;
  std::vector<Value> operands = x.operands();
  for (size_t k = first_index; k < operands.size(); ++k) {
    const Value beyond =
        integer(x.builder(), operands[0].size(op.axis + static_cast<int64_t>(k - first_index)));
    operands[k] = select(operands[k] < 0, beyond, operands[k]);
  }
  op.wraps = true;
  return x.builder().add(op, operands);
}

/// The kernel that scatters in place takes one vector of indices, and no negative one.
Rewritten lower_scatter(const prim::Scatter& op, Value x) {
  Value index = x.operand(2);
  if (op.adds || x.operands().size() > 3 || index.rank() != 1 || index.is_constant())
    return as_wrapping(op, x, 2);
  Builder& builder = x.builder();
  if (has_kernel_in_place(builder.graph(), x.id())) return std::nullopt;
  const Value size = integer(builder, x.size(op.axis));
  if (op.wraps) index = select(index < 0, index + size, index);
  index = builder.add(
      prim::Binary{prim::Binary::Max},
      {select(index < 0, size, index), builder.constant(narrow<int64_t>({0}, DType::Int64, {1}))});
  return builder.add(op, {x.operand(0), x.operand(1), index});
}

/// `topk` orders equal elements as it likes. A second one sorts each run of them by position.
Rewritten lower_sort(const prim::Sort& op, Value x) {
  Builder& builder = x.builder();
  if (x.dtype() == DType::Bool) return builder.add(op, {cast(x, DType::UInt8)});
  if (op.kind != prim::Sort::Stable) return std::nullopt;
  const Size length = x.size(op.axis);
  const Value order = builder.add(prim::Sort{prim::Sort::Top, op.axis, op.descending, length}, {x});
  const Value sorted = take_along(x, op.axis, order);
  const Value before = pad(sorted, op.axis, 1, -1);
  const Value starts_run =
      binary(prim::Binary::And, ~equal(sorted, before),
             binary(prim::Binary::Or, equal(sorted, sorted), equal(before, before)));
  const Value run = builder.add(prim::CumSum{op.axis}, {cast(starts_run, DType::Int64)});
  const Value key = (run * integer(builder, length)) + order;
  const Value ranks = builder.add(prim::Sort{prim::Sort::Top, op.axis, false, op.count}, {key});
  return composite(take_along(order, op.axis, ranks), op, {x});
}

/// The kernel of a check takes one flag.
Rewritten lower_check(const prim::Check& op, Value flags) {
  if (flags.shape() == Shape{1}) return std::nullopt;
  if (element_count(flags.shape()) == 1) return flags.builder().add(op, {reshape(flags, {1})});
  // The padding keeps the sum from being empty.
  const Value failures = pad(cast(~flatten(flags, 0, -1), DType::Int64), 0, 1, 0);
  return flags.builder().add(op, {sum(failures, {0}) < 1});
}

Rewritten lower_gather(const prim::Gather& op, Value x) {
  if (op.wraps || x.operands().size() > 2) return as_wrapping(op, x, 1);
  const Value index = x.operand(1);
  if (index.rank() == 1 || (op.axis == 0 && x.operand(0).rank() == 2)) return std::nullopt;
  return reshape(gather(x.operand(0), op.axis, {flatten(index, 0, -1)}), x.shape());
}

/// A sum, over the taps along the first axis, of convolutions of the planes that each tap sees.
Value lower_3d_convolution(const prim::Convolution& op, Value x) {
  const prim::Window& depth = op.windows[0];
  const prim::Convolution planar{{op.windows[1], op.windows[2]}, op.groups};
  const Value volume = pad(x.operand(0), 2, depth.pad_before, depth.pad_after);
  const auto term = [&](int64_t tap, Value bias) {
    const Value planes = slice(volume, 2, tap * depth.dilation, x.size(2), depth.stride);
    const Value weight = squeeze(slice(x.operand(1), 2, tap, 1), {2});
    return x.builder().add(planar, {flatten(transpose(planes, 1, 2), 0, 1), weight, bias});
  };
  Value total = term(0, x.operand(2));
  for (int64_t tap = 1; tap < depth.size; ++tap) total = total + term(tap, full(x, {x.size(1)}, 0));
  return transpose(unflatten(total, 0, {x.size(0), x.size(2)}), 1, 2);
}

/// Pools each plane, and then along the first axis.
Value lower_3d_pool(const prim::Pool& op, Value x) {
  Builder& builder = x.builder();
  const Value volume = x.operand(0);
  const auto pool_planes = [&](prim::Pool::Kind kind) {
    const Value planes = builder.add(prim::Pool{kind, {op.windows[1], op.windows[2]}, op.ceil},
                                     {flatten(volume, 1, 2)});
    return reshape(planes, {x.size(0), x.size(1), volume.size(2), x.size(3) * x.size(4)});
  };
  const bool finds_positions = op.kind == prim::Pool::ArgMax;
  const Value columns = pool_planes(finds_positions ? prim::Pool::Max : op.kind);
  const Value pooled = builder.add(prim::Pool{op.kind, {op.windows[0], {}}, op.ceil}, {columns});
  if (!finds_positions) return reshape(pooled, x.shape());
  const Value plane = binary(prim::Binary::FloorDiv, pooled, integer(builder, columns.size(3)));
  return reshape((plane * integer(builder, volume.size(3) * volume.size(4))) +
                     take_along(pool_planes(prim::Pool::ArgMax), 2, plane),
                 x.shape());
}

Rewritten lower_image(Value x) {
  if (const auto* op = x.as<prim::Convolution>()) {
    if (x.rank() == 5) return lower_3d_convolution(*op, x);
    const auto is_even = [](const prim::Window& window) {
      return window.pad_before == window.pad_after;
    };
    return std::ranges::all_of(op->windows, is_even) ? std::nullopt : decompose(x);
  }
  if (x.rank() == 3) return as_two_dimensional(x);
  if (const auto* op = x.as<prim::Pool>())
    return x.rank() == 5 ? Rewritten(lower_3d_pool(*op, x)) : std::nullopt;
  if (const auto* op = x.as<prim::Resize>()) {
    if (has_kernel(*op, x.operand(0).shape())) return std::nullopt;
    return composite(decompose(x).value(), *op, x.operands());
  }
  return x.rank() == 5 ? decompose(x) : std::nullopt;
}

/// On integers, ExecuTorch's `remainder` takes the sign of the dividend, and its truncating
/// division rounds through floats. Its flooring division is exact.
Rewritten lower_binary(const prim::Binary& op, Value a, Value b) {
  if (is_float(a.dtype()) || (op.kind != prim::Binary::Mod && op.kind != prim::Binary::TruncDiv))
    return std::nullopt;
  const Value floor = binary(prim::Binary::FloorDiv, a, b);
  if (op.kind == prim::Binary::Mod) return a - (floor * b);
  return select(equal(floor * b, a), floor, floor + cast(floor < 0, a.dtype()));
}

/// ExecuTorch sums integers in float32. Its running sums are exact.
Value sum_exactly(Value x, const Dims& axes) {
  for (const int64_t axis : axes) {
    if (x.size(axis).bounds().min <= 0) x = pad(x, axis, 1, 0);
    x = slice(x.builder().add(prim::CumSum{axis}, {x}), axis, x.size(axis) - 1, 1);
  }
  return x;
}

Rewritten lower_reduce(const prim::Reduce& op, Value result) {
  const Value x = result.operand(0);
  if (op.kind == prim::Reduce::Sum && is_integer(x.dtype())) {
    constexpr int64_t kExactInFloat = 1 << 24;
    const Bounds bounds = bounds_of(result);
    if (bounds.min < -kExactInFloat || bounds.max > kExactInFloat) return sum_exactly(x, op.axes);
  }
  // Along one axis, its optimized kernel sums float64 in float32 too.
  if (op.kind == prim::Reduce::Sum && op.axes.size() == 1 && x.dtype() == DType::Float64)
    return sum_exactly(x, op.axes);
  // The kernel of `prod` takes one axis.
  if (op.axes.size() < 2 || op.kind != prim::Reduce::Product) return std::nullopt;
  return reduce(op.kind, reduce(op.kind, x, {op.axes.back()}),
                {op.axes.begin(), op.axes.end() - 1});
}

bool can_be_zero(const Size& size) { return size.bounds().min <= 0; }

/// Computes x with one more element along an axis of its operand.
Value with_padded_operand(Value x, int64_t axis, double value) {
  // The reshape shows in the bounds that the axis is no longer empty.
  Shape shape = x.operand(0).shape();
  shape[axis] = max(shape[axis], 0) + 1;
  const Value padded = reshape(pad(x.operand(0), axis, 0, 1, value), shape);
  return slice(x.builder().add(x.node().op, {padded}), axis, 0, x.size(axis));
}

/// The kernels for extremes abort on an empty tensor, and those for `log_softmax` and
/// `index_select` fail on an empty axis.
Rewritten avoid_empty_operand(Value x) {
  if (x.is_constant() || element_count(x.shape()) == 0) return std::nullopt;
  const auto is_empty_along = [&](int64_t axis) { return can_be_zero(x.operand(0).size(axis)); };
  if (const auto* op = x.as<prim::Gather>();
      op != nullptr && is_empty_along(op->axis) && can_be_zero(element_count(x.operand(1).shape())))
    return as_wrapping(*op, x, 1);
  if (const auto* op = x.as<prim::Softmax>();
      op != nullptr && op->kind == prim::Softmax::Log && is_empty_along(op->axis))
    return with_padded_operand(x, op->axis, -kInfinity);
  const auto* op = x.as<prim::Reduce>();
  if (op == nullptr || op->kind < prim::Reduce::Min) return std::nullopt;
  const bool is_any = op->kind == prim::Reduce::Max && x.dtype() == DType::Bool;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (is_empty_along(axis) && (is_any || std::ranges::count(op->axes, axis) == 0))
      return with_padded_operand(x, axis, 0);
  }
  return std::nullopt;
}

Rewritten lower_node(Value x) {
  const Primitive& op = x.node().op;
  if (x.is_constant()) return std::nullopt;
  // Many kernels mishandle empty tensors, and there is nothing to compute.
  if (element_count(x.shape()) == 0 && !op.is<prim::Input>()) return full(x, x.shape(), 0);
  if (const Rewritten lowered = lower_quantized_weights(x)) return lowered;
  if (quantized_call(x.builder().graph(), x.id())) return std::nullopt;
  if (const Rewritten lowered = lower_long_sums(x)) return lowered;
  if (op.is<prim::Convolution, prim::TransposedConvolution, prim::Pool, prim::Resize>())
    return lower_image(x);
  if (op.is<prim::MatMul>()) return lower_matmul(x);
  if (const auto* reduction = op.as<prim::Reduce>()) return lower_reduce(*reduction, x);
  if (op.is<prim::ArgReduce>() && x.operand(0).dtype() == DType::Bool)
    return x.builder().add(op, {cast(x.operand(0), DType::UInt8)});
  if (const auto* pair = op.as<prim::Binary>())
    return lower_binary(*pair, x.operand(0), x.operand(1));
  if (const auto* slice = op.as<prim::Slice>()) return lower_slice(*slice, x.operand(0));
  if (const auto* gather = op.as<prim::Gather>()) return lower_gather(*gather, x);
  if (const auto* scatter = op.as<prim::Scatter>()) return lower_scatter(*scatter, x);
  if (const auto* sort = op.as<prim::Sort>()) return lower_sort(*sort, x.operand(0));
  if (const auto* check = op.as<prim::Check>()) return lower_check(*check, x.operand(0));
  if (const auto* norm = op.as<prim::Norm>(); norm != nullptr && norm->centered)
    return std::nullopt;
  return decompose(x);
}

}  // namespace

Graph lower(Graph graph, const Delegator* delegator) {
  if (delegator != nullptr) graph = delegator->prepare(std::move(graph));
  return rewrite(std::move(graph), [&](Value x, const Uses& uses) -> Rewritten {
    if (is_opaque(x.builder().graph(), x.id())) return std::nullopt;
    if (delegator != nullptr && !x.is_constant()) {
      // Its operands and its definition would have to leave the delegate.
      if (x.as<prim::Composite>() != nullptr) return x.operand(0);
      if (const Rewritten adapted = delegator->adapt(x, uses)) return adapted;
      // Any other node may end up outside, although the delegate would take it.
      const Graph& so_far = x.builder().graph();
      if (delegator->why_unsupported(so_far, x.id()).empty() &&
          side_of_taken(so_far, x.id()) == Side::Inside)
        return std::nullopt;
    }
    const Rewritten safer = avoid_empty_operand(x);
    return safer ? safer : lower_node(x);
  });
}

}  // namespace taper::emit
