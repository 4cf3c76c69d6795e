// Interval arithmetic on a graph, which bounds the sizes that come from data.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/elements.h"
#include "graph/ops.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Unary;

/// NaN is left out: as a size it is out of every range.
struct Range {
  double low = -kInfinity;
  double high = kInfinity;
};

Range hull(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range range_of(const Size& size) {
  const auto real = [](int64_t bound) {
    return static_cast<double>(bound) * (std::abs(bound) == kUnbounded ? kInfinity : 1);
  };
  return {real(std::max(size.bounds().min, -kUnbounded)), real(size.bounds().max)};
}

Range range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (dtype == DType::UInt8) return {0, UINT8_MAX};
  if (is_float(dtype) || dtype == DType::Int64) return {};
  const double half = std::ldexp(1, (8 * static_cast<int>(element_size(dtype))) - 1);
  return {-half, half - 1};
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

Range apply(Unary::Kind kind, Range x) {
  switch (kind) {
    case Unary::Neg: return {-x.high, -x.low};
    case Unary::Abs: return {0, std::max(-x.low, x.high)};
    case Unary::Floor: return {std::floor(x.low), std::floor(x.high)};
    case Unary::Ceil:
    case Unary::Round:
    case Unary::Trunc: return outward(x);
    case Unary::Sqrt: return {std::sqrt(std::max(x.low, 0.0)), std::sqrt(std::max(x.high, 0.0))};
    default: return {};
  }
}

Range apply(Binary::Kind kind, Range a, Range b) {
  switch (kind) {
    case Binary::Add: return {a.low + b.low, a.high + b.high};
    case Binary::Sub: return {a.low - b.high, a.high - b.low};
    case Binary::Mul: return times(a, b);
    case Binary::Div: return quotient(a, b);
    case Binary::FloorDiv:
    case Binary::TruncDiv: return outward(quotient(a, b));
    case Binary::Mod: return b.low > 0 ? Range{0, b.high} : Range{};
    case Binary::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Binary::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return {};
  }
}

class Ranges {
 public:
  Range of(Value x, int depth = 0) {
    constexpr int kDeepest = 64;
    if (const auto known = known_.find(x.id()); known != known_.end()) return known->second;
    const Range whole = range_of(x.dtype());
    Range range = depth < kDeepest ? derive(x, depth + 1) : whole;
    if (is_float(x.dtype()) && x.dtype() != DType::Float64) {
      // The sums of a narrow float round more than those above did.
      const double slack = element_size(x.dtype()) == 2 ? 0x1p-6 : 0x1p-16;
      range = times(range, {1 - slack, 1 + slack});
    }
    // An integer that may overflow wraps around.
    if (!(range.low >= whole.low && range.high <= whole.high)) range = whole;
    return known_[x.id()] = range;
  }

 private:
  Range derive(Value x, int depth) {
    const Primitive& op = x.node().op;
    const auto in = [&](size_t k) { return of(x.operand(k), depth); };
    if (const auto number = splat_value(x)) return {*number, *number};
    if (const auto* size = op.as<prim::SizeValue>()) return range_of(size->size);
    if (op.is<prim::Iota>()) return {0, range_of(x.size(0)).high};
    if (op.is_view() || op.is<prim::Gather>()) return in(0);
    if (op.is<prim::Select>()) return hull(in(1), in(2));
    if (const auto* unary = op.as<Unary>()) return apply(unary->kind, in(0));
    if (const auto* binary = op.as<Binary>()) return apply(binary->kind, in(0), in(1));
    if (const auto* clamp = op.as<prim::Clamp>()) {
      return {std::clamp(in(0).low, clamp->low, clamp->high),
              std::clamp(in(0).high, clamp->low, clamp->high)};
    }
    if (op.is<prim::Cast>()) {
      if (x.dtype() == DType::Bool) return {};
      return is_float(x.dtype()) ? in(0) : Range{std::trunc(in(0).low), std::trunc(in(0).high)};
    }
    if (const auto* sums = op.as<prim::Cumulate>())
      return times(in(0), {1, range_of(x.size(sums->axis)).high});
    if (const auto* search = op.as<prim::ArgReduce>())
      return {0, range_of(x.operand(0).size(search->axis)).high};
    const auto* reduction = op.as<prim::Reduce>();
    if (reduction == nullptr || reduction->kind == prim::Reduce::Product) return {};
    if (reduction->kind != prim::Reduce::Sum) return in(0);
    Size terms = 1;
    for (const int64_t axis : reduction->axes) terms = terms * x.operand(0).size(axis);
    return times(in(0), {std::max(range_of(terms).low, 0.0), range_of(terms).high});
  }

  std::unordered_map<NodeId, Range> known_;
};

}  // namespace

Bounds bounds_of(Value x) {
  // Past this, a double no longer holds every integer.
  constexpr double kExact = 0x1p53;
  const Range range = Ranges().of(x);
  return {std::abs(range.low) < kExact ? static_cast<int64_t>(range.low) : -kUnbounded,
          std::abs(range.high) < kExact ? static_cast<int64_t>(range.high) : kUnbounded};
}

}  // namespace taper
