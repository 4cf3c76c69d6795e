// Folding, and local clean-ups that give later patterns one spelling to look for.
#include "base/elements.h"
#include "graph/evaluate.h"
#include "passes/optimize.h"
#include "passes/patterns.h"
#include "passes/uneven_levels.h"

namespace taper {
namespace {

using prim::Binary;

/// `kFoldLimit` for a constant with several users, each of which would otherwise compute it again.
constexpr int64_t kSharedFoldLimit = int64_t{1} << 22;

bool commutes(Binary::Kind kind) {
  return kind == Binary::Add || kind == Binary::Mul || kind == Binary::Equal ||
         kind == Binary::NotEqual;
}

/// Such nodes stay, so that a quantized weight can be told from any other.
bool widens_weight(Value x) {
  if (x.node().op.is<prim::Dequantize, prim::Unpack>() ||
      spells_uneven_levels(x.builder().graph(), x.id()))
    return true;
  if (x.as<prim::Cast>() == nullptr && !x.node().op.is_view()) return false;
  const bool is_matrix = x.rank() == 2 && x.size(0) != 1 && x.size(1) != 1;
  return (x.as<prim::Cast>() != nullptr && x.operand(0).dtype() == DType::Int8 && is_matrix) ||
         (is_float(x.dtype()) && widens_weight(x.operand(0)));
}

Value without_expand(Value x) { return x.as<prim::Expand>() != nullptr ? x.operand(0) : x; }

/// Dropping an `Expand` from a matrix operand is safe only along the batch axes.
Value without_batch_expand(Value x) {
  const Value unexpanded = without_expand(x);
  return unexpanded.size(-1) == x.size(-1) && unexpanded.size(-2) == x.size(-2) ? unexpanded : x;
}

/// The index that this one stands for, if it is `size` in place of each negative one.
Rewritten without_guard(Value index, const Size& size) {
  const Value guarded = without_expand(index);
  if (guarded.as<prim::Select>() == nullptr) return std::nullopt;
  const Values guard = guarded.operands();
  const bool is_beyond = size.is_fixed()
                             ? splat_value(guard[1]) == static_cast<double>(size.value())
                             : behind_views(guard[1]) == integer(index.builder(), size);
  if (!is_beyond || !is(guard[0], Binary::Less) || guard[0].operand(0) != guard[2] ||
      splat_value(guard[0].operand(1)) != 0)
    return std::nullopt;
  return expand(guard[2], index.shape());
}

}  // namespace

Rewritten fold_constant(Value x, const Uses& uses) {
  if (!x.is_constant() || x.node().op.is<prim::Constant, prim::Expand>() || widens_weight(x))
    return std::nullopt;
  Builder& builder = x.builder();
  const int64_t elements = element_count(x.shape()).value();
  const auto name = [&] { return constant_name(builder.graph(), x.id()); };
  if (x.node().op.is_view()) {
    // A repeated number keeps one spelling: an `Expand` of a single element.
    const Value source = behind_views(x);
    if (elements > 0 && splat_value(source)) {
      const Tensor& number = source.as<prim::Constant>()->tensor;
      return expand(
          builder.constant(view_of(number, Layout::contiguous(Dims(x.rank(), 1))), name()),
          x.shape());
    }
    if (const auto* stored = x.operand(0).as<prim::Constant>()) {
      if (const auto layout = view_layout(x.node().op, Layout::of(stored->tensor)))
        return builder.constant(view_of(stored->tensor, *layout), name());
    }
  }
  const bool of_splats = x.node().op.is_elementwise() && elements > 1 &&
                         std::ranges::all_of(x.operands(), [](Value operand) {
                           return splat_value(operand).has_value();
                         });
  const bool is_cheap = x.node().op.is_view() || x.node().op.is<prim::Cast>();
  if (elements > (is_cheap || uses.is_single(x) ? kFoldLimit : kSharedFoldLimit) || of_splats)
    return std::nullopt;
  return builder.constant(evaluate_constant(builder.graph(), x.id()), name());
}

Rewritten simplify_view(Value x, const Uses& /*uses*/) {
  if (!x.node().op.is_view()) return std::nullopt;
  const Value inner = x.operand(0);
  if (x.as<prim::Reshape>() != nullptr && inner.as<prim::Reshape>() != nullptr)
    return reshape(inner.operand(0), x.shape());
  if (x.as<prim::Expand>() != nullptr) return expand(without_expand(inner), x.shape());
  const auto* outer = x.as<prim::Permute>();
  if (outer == nullptr) return std::nullopt;
  if (const auto* first = inner.as<prim::Permute>())
    return permute(inner.operand(0), permuted(first->order, outer->order));
  Dims moved = outer->order;
  std::erase_if(moved, [&](int64_t axis) { return inner.size(axis) == 1; });
  if (std::ranges::is_sorted(moved)) return reshape(inner, x.shape());
  return std::nullopt;
}

Rewritten drop_expands(Value x, const Uses& /*uses*/) {
  const bool elementwise = x.node().op.is_elementwise();
  if (!elementwise && x.as<prim::MatMul>() == nullptr) return std::nullopt;
  std::vector<Value> operands = x.operands();
  for (Value& operand : operands)
    operand = elementwise ? without_expand(operand) : without_batch_expand(operand);
  if (operands == x.operands()) return std::nullopt;
  return expand(x.builder().add(x.node().op, operands), x.shape());
}

Rewritten stack_rows(Value x, const Uses& /*uses*/) {
  if (x.as<prim::MatMul>() == nullptr || x.rank() == 2 || !x.operand(1).is_constant())
    return std::nullopt;
  // One weight for the whole batch makes one tall matmul.
  const Value weight = x.operand(1);
  if (element_count({weight.shape().begin(), weight.shape().end() - 2}) != 1) return std::nullopt;
  return reshape(matmul(flatten(x.operand(0), 0, -2), flatten(weight, 0, -2)), x.shape());
}

Rewritten simplify_arithmetic(Value x, const Uses& uses) {
  if (const auto* op = x.as<Binary>()) {
    if (commutes(op->kind) && x.operand(0).is_constant() && !x.operand(1).is_constant())
      return binary(op->kind, x.operand(1), x.operand(0));
    if (number_applied(x, Binary::Mul) == 1 || number_applied(x, Binary::Div) == 1)
      return x.operand(0);
    // For floats, adding 0 turns -0 into 0.
    if (!is_float(x.dtype()) && number_applied(x, Binary::Add) == 0) return x.operand(0);
  }
  if (x.as<prim::Select>() != nullptr) {
    if (const auto condition = splat_value(x.operand(0)))
      return expand(x.operand(*condition != 0 ? 1 : 2), x.shape());
  }
  if (const auto* outer = x.as<prim::Clamp>()) {
    const auto* inner = x.operand(0).as<prim::Clamp>();
    if (inner == nullptr || !uses.is_single(x.operand(0))) return std::nullopt;
    return clamp(x.operand(0).operand(0), std::clamp(inner->low, outer->low, outer->high),
                 std::clamp(inner->high, outer->low, outer->high));
  }
  return std::nullopt;
}

Rewritten simplify_pool(Value x, const Uses& /*uses*/) {
  const bool is_area = is_kind<prim::Resize>(x, prim::Resize::Area);
  const auto* pool = x.as<prim::Pool>();
  if (!is_area && (pool == nullptr || pool->kind == prim::Pool::ArgMax)) return std::nullopt;
  const Value image = x.operand(0);
  Dims spatial;
  bool global = true;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    spatial.push_back(axis);
    const auto covers_all = [&](const prim::Window& window) {
      return window.pad_before == 0 && window.dilation == 1 && image.size(axis) == window.size;
    };
    global = global && x.size(axis) == 1 && (is_area || covers_all(pool->windows[axis - 2]));
  }
  if (global)
    return reduce(is_area || pool->kind != prim::Pool::Max ? prim::Reduce::Mean : prim::Reduce::Max,
                  image, spatial);
  if (is_area && image.shape() == x.shape()) return image;
  return std::nullopt;
}

Rewritten merge_pads(Value x, const Uses& uses) {
  const auto* outer = x.as<prim::Pad>();
  const auto* inner = outer != nullptr ? x.operand(0).as<prim::Pad>() : nullptr;
  if (inner == nullptr || inner->value != outer->value || !uses.is_single(x.operand(0)))
    return std::nullopt;
  prim::Pad both = *outer;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    both.before[axis] = both.before[axis] + inner->before[axis];
    both.after[axis] = both.after[axis] + inner->after[axis];
  }
  return x.builder().add(both, {x.operand(0).operand(0)});
}

/// `any` and `all` pad an axis that may be empty, which is needless once its size is known.
Rewritten drop_neutral_pad(Value x, const Uses& /*uses*/) {
  const auto* reduction = x.as<prim::Reduce>();
  const auto* pad = reduction != nullptr ? x.operand(0).as<prim::Pad>() : nullptr;
  if (pad == nullptr || x.dtype() != DType::Bool ||
      reduction->kind != (pad->value == 0 ? prim::Reduce::Max : prim::Reduce::Min))
    return std::nullopt;
  const Value flags = x.operand(0).operand(0);
  if (element_count(flags.shape()).bounds().min <= 0) return std::nullopt;
  const Value plain = x.builder().add(*reduction, {flags});
  return plain.shape() == x.shape() ? Rewritten(plain) : std::nullopt;
}

/// Padding that keeps a kernel's operand from being empty, and is cut off its result.
Rewritten drop_cropped_pad(Value x, const Uses& /*uses*/) {
  const auto* crop = x.as<prim::Slice>();
  if (crop == nullptr || !x.operand(0).node().op.is<prim::Reduce, prim::Softmax>())
    return std::nullopt;
  const Primitive& op = x.operand(0).node().op;
  const Value padded = x.operand(0).operand(0);
  if (padded.as<prim::Pad>() == nullptr) return std::nullopt;
  prim::Pad rest = *padded.as<prim::Pad>();
  const int64_t axis = crop->axis;
  const auto* reduction = op.as<prim::Reduce>();
  const bool is_ignored = reduction != nullptr ? std::ranges::count(reduction->axes, axis) == 0
                                               : rest.value == -kInfinity;
  if (!is_ignored || *crop != prim::Slice{axis, rest.before[axis], padded.operand(0).size(axis), 1})
    return std::nullopt;
  rest.before[axis] = rest.after[axis] = 0;
  return x.builder().add(op, {x.builder().add(rest, padded.operands())});
}

/// A fused kernel would need the whole weight as floats, where the definition reads a few rows.
Rewritten drop_quantized_composite(Value x, const Uses& /*uses*/) {
  if (x.as<prim::Composite>() == nullptr) return std::nullopt;
  const Value first = x.operand(1);
  return first.is_constant() && widens_weight(first) ? Rewritten(x.operand(0)) : std::nullopt;
}

Rewritten slice_of_concat(Value x, const Uses& /*uses*/) {
  const auto* op = x.as<prim::Slice>();
  if (op == nullptr || op->step != 1 || x.operand(0).node().op != prim::Concat{op->axis})
    return std::nullopt;
  Size start = 0;
  for (const Value& part : x.operand(0).operands()) {
    if (start == op->start && part.shape() == x.shape()) return part;
    start = start + part.size(op->axis);
  }
  return std::nullopt;
}

/// ExecuTorch is given a running sum where its own sum would round.
Rewritten last_running_sum(Value x, const Uses& uses) {
  const auto* op = x.as<prim::Slice>();
  if (op == nullptr || x.operand(0).node().op != prim::CumSum{op->axis} ||
      !uses.is_single(x.operand(0)) || op->length != 1 ||
      op->start + 1 != x.operand(0).size(op->axis))
    return std::nullopt;
  // Narrower floats are summed less precisely than they are accumulated.
  const bool is_wide = is_integer(x.dtype()) || x.dtype() == DType::Float64;
  if (!is_wide || op->start.bounds().min < 0) return std::nullopt;
  return sum(x.operand(0).operand(0), {op->axis});
}

/// A gather or a scatter that wraps, with its negative indices moved out of range, is one that does
/// not wrap.
Rewritten drop_index_guard(Value x, const Uses& /*uses*/) {
  return x.node().op.visit([&](const auto& op) -> Rewritten {
    if constexpr (requires { op.wraps; }) {
      if (!op.wraps) return std::nullopt;
      Values operands = x.operands();
      const std::span indices =
          std::span(operands).subspan(x.as<prim::Gather>() != nullptr ? 1 : 2);
      for (int64_t axis = op.axis; Value & index : indices) {
        const Rewritten plain = without_guard(index, operands[0].size(axis++));
        if (!plain && bounds_of(index).min < 0) return std::nullopt;
        index = plain.value_or(index);
      }
      if (operands == x.operands()) return std::nullopt;
      auto strict = op;
      strict.wraps = false;
      return x.builder().add(strict, operands);
    }
    return std::nullopt;
  });
}

/// Vulkan payloads put a view between a convolution and its activation, which keeps them from
/// fusing.
Rewritten activate_before_view(Value x, const Uses& uses) {
  if (!x.node().op.is<prim::Unary, prim::Clamp>()) return std::nullopt;
  const Value view = x.operand(0);
  if (view.as<prim::Reshape>() == nullptr || view.operand(0).as<prim::Convolution>() == nullptr ||
      !uses.is_single(view) || !uses.is_single(view.operand(0)))
    return std::nullopt;
  return reshape(x.builder().add(x.node().op, {view.operand(0)}), x.shape());
}

}  // namespace taper
