// Interval arithmetic on a graph, which bounds data-dependent sizes.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/elements.h"
#include "graph/quant_params.h"
#include "graph/ranges.h"
#include "graph/scalar_math.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Unary;

Range hull(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range range_of(const Size& size) { return to_range(size.bounds()); }

Range values_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (is_float(dtype) || dtype == DType::Int64) return {};
  const Bounds bounds = taper::range_of(dtype);
  return {static_cast<double>(bounds.min), static_cast<double>(bounds.max)};
}

Range times(Range a, Range b) {
  const auto product = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::ranges::minmax({product(a.low, b.low), product(a.low, b.high),
                                                product(a.high, b.low), product(a.high, b.high)});
  return {low, high};
}

Range quotient(Range a, Range b) {
  if (b.low <= 0 || !std::isfinite(b.high)) return {};
  return {std::min(a.low / b.low, a.low / b.high), std::max(a.high / b.low, a.high / b.high)};
}

Range outward(Range x) { return {std::floor(x.low), std::ceil(x.high)}; }

Range floored(Range x) { return {std::floor(x.low), std::floor(x.high)}; }

/// For functions that libraries do not round correctly.
Range loosened(Range x) { return times(x, {1 - 0x1p-44, 1 + 0x1p-44}); }

Range raised(Range base, Range exponent, DType dtype) {
  if (base.low < 0 || (!is_float(dtype) && exponent.low < 0)) return {};
  const auto [low, high] = std::ranges::minmax(
      {std::pow(std::abs(base.low), exponent.low), std::pow(std::abs(base.low), exponent.high),
       std::pow(std::abs(base.high), exponent.low), std::pow(std::abs(base.high), exponent.high)});
  const Range range = loosened({low, high});
  if (is_float(dtype)) return range;
  return high < kLargestExact ? Range{std::ceil(range.low), std::floor(range.high)} : Range{};
}

Range shifted(Binary::Kind kind, Range x, Range bits) {
  if (x.low < 0 || bits.low < 0) return {};
  const Range factor = {std::exp2(bits.low), std::exp2(bits.high)};
  if (kind == Binary::ShiftRight) return floored({x.low / factor.high, x.high / factor.low});
  const Range range = times(x, factor);
  return range.high < kLargestExact ? range : Range{};
}

Range bitwise(Binary::Kind kind, Range a, Range b, DType dtype) {
  if (dtype == DType::Bool) {
    if (kind == Binary::And) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    return kind == Binary::Or ? Range{std::max(a.low, b.low), std::max(a.high, b.high)} : Range{};
  }
  const auto is_known = [](Range x) { return x.low == x.high && std::abs(x.low) < kLargestExact; };
  if (is_known(a) && is_known(b)) {
    const auto first = static_cast<int64_t>(a.low);
    const auto second = static_cast<int64_t>(b.low);
    int64_t bits = 0;
    if (apply_binary<int64_t>(kind, &first, &second, {&bits, 1})) return to_range({bits, bits});
  }
  if (kind != Binary::And) return a.low < 0 || b.low < 0 ? Range{} : Range{0, a.high + b.high};
  if (a.low < 0 && b.low < 0) return {};
  return {0, std::min(a.low < 0 ? kInfinity : a.high, b.low < 0 ? kInfinity : b.high)};
}

/// From whether it always holds to whether it may, for operands that are never NaN.
Range compared(Binary::Kind kind, Range a, Range b) {
  const auto truth = [](bool always, bool ever) { return Range{always ? 1.0 : 0, ever ? 1.0 : 0}; };
  if (kind == Binary::Less) return truth(a.high < b.low, a.low < b.high);
  if (kind == Binary::LessEqual) return truth(a.high <= b.low, a.low <= b.high);
  const bool are_same = a.high <= b.low && b.high <= a.low;
  const bool overlap = a.low <= b.high && b.low <= a.high;
  return kind == Binary::Equal ? truth(are_same, overlap) : truth(!overlap, !are_same);
}

Range apply(Unary::Kind kind, Range x, DType dtype) {
  switch (kind) {
    case Unary::Neg: return {-x.high, -x.low};
    case Unary::Abs: return {std::max({x.low, -x.high, 0.0}), std::max(-x.low, x.high)};
    case Unary::Not: return dtype == DType::Bool ? Range{1 - x.high, 1 - x.low} : Range{};
    case Unary::Floor: return floored(x);
    case Unary::Ceil: return {std::ceil(x.low), std::ceil(x.high)};
    case Unary::Round: return {std::nearbyint(x.low), std::nearbyint(x.high)};
    case Unary::Trunc: return {std::trunc(x.low), std::trunc(x.high)};
    case Unary::Exp: return loosened({std::exp(x.low), std::exp(x.high)});
    case Unary::Log:
      return loosened({std::log(std::max(x.low, 0.0)), std::log(std::max(x.high, 0.0))});
    case Unary::Sqrt: return {std::sqrt(std::max(x.low, 0.0)), std::sqrt(std::max(x.high, 0.0))};
    default: return {};
  }
}

Range apply(Binary::Kind kind, Range a, Range b, DType dtype) {
  switch (kind) {
    case Binary::Add: return {a.low + b.low, a.high + b.high};
    case Binary::Sub: return {a.low - b.high, a.high - b.low};
    case Binary::Mul: return times(a, b);
    case Binary::Div: return quotient(a, b);
    case Binary::FloorDiv:
      return is_float(dtype) ? outward(quotient(a, b)) : floored(quotient(a, b));
    case Binary::TruncDiv: return outward(quotient(a, b));
    case Binary::Mod: return b.low > 0 ? Range{0, b.high} : Range{};
    case Binary::Pow: return raised(a, b, dtype);
    case Binary::ShiftLeft:
    case Binary::ShiftRight: return shifted(kind, a, b);
    case Binary::And:
    case Binary::Or:
    case Binary::Xor: return bitwise(kind, a, b, dtype);
    case Binary::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Binary::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return {};
  }
}

/// The range of the positions along an axis.
Range positions_in(const Size& size) { return {0, std::max(range_of(size).high - 1, 0.0)}; }

class Ranges {
 public:
  explicit Ranges(const Graph& graph) : graph_(graph) {}
  /// For a graph of elementwise nodes, whose comparisons it also decides.
  Ranges(const Graph& graph, std::span<const Range> inputs) : graph_(graph), compares_(true) {
    for (size_t k = 0; k < inputs.size(); ++k) known_[graph.inputs[k]] = inputs[k];
  }

  Range of(NodeId id, int depth = 0) {
    constexpr int kDeepest = 64;
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const DType dtype = graph_[id].type.dtype;
    const Range whole = values_of(dtype);
    Range range = depth < kDeepest ? derive(id, depth + 1) : whole;
    if (is_float(dtype) && dtype != DType::Float64) {
      // Arithmetic in float32 or 16 bits rounds more than the doubles above did.
      const double slack = is_half(dtype) ? 0x1p-6 : 0x1p-16;
      range = times(range, {1 - slack, 1 + slack});
    }
    // An integer that may overflow wraps around.
    if (!(range.low >= whole.low && range.high <= whole.high)) range = whole;
    if (compares_ && may_be_nan(graph_[id], range)) nans_.insert(id);
    return known_[id] = range;
  }

 private:
  bool has_nan_operand(const Node& node) const {
    return std::ranges::any_of(node.operands, [&](NodeId id) { return nans_.contains(id); });
  }

  /// Any other function that can give NaN has no bounds at all.
  bool may_be_nan(const Node& node, Range range) const {
    if (!is_float(node.type.dtype)) return false;
    const bool needs_sign = node.op == Unary{Unary::Sqrt} || node.op == Unary{Unary::Log};
    return has_nan_operand(node) || (range.low == -kInfinity && range.high == kInfinity) ||
           (needs_sign && known_.at(node.operands[0]).low < 0);
  }

  Range derive(NodeId id, int depth) {
    constexpr int64_t kMostScanned = 1 << 20;
    const Node& node = graph_[id];
    const Primitive& op = node.op;
    const DType dtype = node.type.dtype;
    const auto in = [&](size_t k) { return of(node.operands[k], depth); };
    const auto size_of_operand = [&](int64_t axis) {
      return graph_[node.operands[0]].type.shape[axis];
    };
    if (const auto number = splat_value(graph_, id)) return {*number, *number};
    if (const auto* constant = op.as<prim::Constant>()) {
      const int64_t count = constant->tensor.element_count();
      if (!is_integer(dtype) || count == 0 || count > kMostScanned) return {};
      const auto [low, high] = std::ranges::minmax(widen<double>(constant->tensor));
      return {low, high};
    }
    if (const auto* size = op.as<prim::SizeValue>()) return range_of(size->size);
    if (const auto* iota = op.as<prim::Iota>()) return positions_in(iota->length);
    if (op.is_view() || op.is<prim::Gather, prim::Composite>()) return in(0);
    if (op.is<prim::Select>()) {
      if (in(0).low == in(0).high) return in(in(0).low == 0 ? 2 : 1);
      return hull(in(1), in(2));
    }
    if (const auto* pad = op.as<prim::Pad>()) return hull(in(0), {pad->value, pad->value});
    if (op.is<prim::Concat, prim::Update>()) {
      Range all = in(0);
      for (size_t k = 1; k < node.operands.size(); ++k) all = hull(all, in(k));
      return all;
    }
    if (const auto* sort = op.as<prim::Sort>()) return positions_in(size_of_operand(sort->axis));
    if (const auto* unary = op.as<Unary>()) return apply(unary->kind, in(0), dtype);
    if (const auto* binary = op.as<Binary>()) {
      if (!binary->compares()) return apply(binary->kind, in(0), in(1), dtype);
      return compares_ && !has_nan_operand(node) ? compared(binary->kind, in(0), in(1)) : Range{};
    }
    if (const auto* clamp = op.as<prim::Clamp>()) {
      return {std::clamp(in(0).low, clamp->low, clamp->high),
              std::clamp(in(0).high, clamp->low, clamp->high)};
    }
    if (op.is<prim::Cast>()) {
      if (dtype == DType::Bool) return {};
      return is_float(dtype) ? in(0) : Range{std::trunc(in(0).low), std::trunc(in(0).high)};
    }
    if (const auto* sums = op.as<prim::CumSum>())
      return times(in(0), {1, range_of(size_of_operand(sums->axis)).high});
    if (const auto* search = op.as<prim::ArgReduce>())
      return positions_in(size_of_operand(search->axis));
    const auto* reduction = op.as<prim::Reduce>();
    if (reduction == nullptr || reduction->kind == prim::Reduce::Product) return {};
    if (reduction->kind != prim::Reduce::Sum) return in(0);
    Size terms = 1;
    for (const int64_t axis : reduction->axes) terms = terms * size_of_operand(axis);
    return times(in(0), {std::max(range_of(terms).low, 0.0), range_of(terms).high});
  }

  const Graph& graph_;
  bool compares_ = false;
  std::unordered_map<NodeId, Range> known_;
  std::unordered_set<NodeId> nans_;
};

}  // namespace

Range to_range(Bounds bounds) {
  const auto real = [](int64_t bound) {
    return static_cast<double>(bound) * (std::abs(bound) == kUnbounded ? kInfinity : 1);
  };
  return {real(std::max(bounds.min, -kUnbounded)), real(bounds.max)};
}

Bounds to_bounds(Range range) {
  return {std::abs(range.low) < kLargestExact ? static_cast<int64_t>(range.low) : -kUnbounded,
          std::abs(range.high) < kLargestExact ? static_cast<int64_t>(range.high) : kUnbounded};
}

Bounds bounds_of(const Graph& graph, NodeId id) { return to_bounds(Ranges(graph).of(id)); }

std::vector<Range> output_ranges(const Graph& graph, std::span<const Range> inputs) {
  Ranges ranges(graph, inputs);
  // In order, so that none is too deep to be followed.
  for (NodeId id = 0; id < graph.size(); ++id) ranges.of(id);
  std::vector<Range> outputs;
  outputs.reserve(graph.outputs.size());
  for (const NodeId id : graph.outputs) outputs.push_back(ranges.of(id));
  return outputs;
}

}  // namespace taper
