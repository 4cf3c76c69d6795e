#include "graph/size_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <queue>
#include <set>
#include <tuple>

#include "base/cancellation.h"
#include "graph/ranges.h"

namespace taper {
namespace {

/// Enough to bound the sides of a letterboxed 8K frame exactly.
constexpr int64_t kMostSplits = 1 << 15;
/// The work grows exponentially with them, so any others that a check brings in keep their ranges.
constexpr size_t kMostFreeSymbols = 4;
/// Formulas are copied by recursion.
constexpr int64_t kDeepestFormula = 64;

/// A range for each free symbol.
struct Region {
  std::vector<Range> ranges;
  double bound = kInfinity;  ///< On the size, or minus infinity if no call can be in the region.
  int64_t splits = 0;

  /// Of regions with one bound, the smallest comes first, since a single point ends the search.
  bool operator<(const Region& other) const {
    return std::tie(bound, splits) < std::tie(other.bound, other.splits);
  }
};

/// The last value of the lower half, if the range can be split. Halves have equal ratios of their
/// ends, as the error of a product or a quotient goes by those.
std::optional<double> middle_of(Range range) {
  const double low = std::max(range.low, -kLargestExact);
  const double high = std::min(range.high, kLargestExact);
  if (low >= high) return std::nullopt;
  if (low <= 0 && high >= 0) return low < 0 ? -1 : 0;
  return std::clamp(std::floor(std::copysign(std::sqrt(low * high), low)), low, high - 1);
}

double spread_of(Range range) {
  if (range.low <= 0 && range.high >= 0) return kInfinity;
  return std::max(range.high / range.low, range.low / range.high);
}

/// The first output of `formula` is the size, and the others are conditions.
double bound_within(const Graph& formula, const std::vector<Range>& ranges) {
  const std::vector<Range> outputs = output_ranges(formula, ranges);
  const auto never_holds = [](Range condition) { return condition.high == 0; };
  return std::any_of(outputs.begin() + 1, outputs.end(), never_holds) ? -kInfinity
                                                                      : outputs[0].high;
}

/// The symbol whose range adds most to the bound, or else the one that is spread widest. Its ends
/// show that: the bound falls at both unless the symbol is harmless.
std::optional<size_t> symbol_to_split(const Graph& formula, const Region& region, size_t free) {
  std::optional<size_t> best;
  std::pair<double, double> lowest_cost;
  for (size_t k = 0; k < free; ++k) {
    const Range range = region.ranges[k];
    if (!middle_of(range)) continue;
    const auto bound_at = [&](double end) {
      std::vector<Range> ranges = region.ranges;
      ranges[k].low = ranges[k].high = std::clamp(end, -kLargestExact, kLargestExact);
      return bound_within(formula, ranges);
    };
    const std::pair cost(std::max(bound_at(range.low), bound_at(range.high)), -spread_of(range));
    if (best && cost >= lowest_cost) continue;
    best = k;
    lowest_cost = cost;
  }
  return best;
}

/// It splits the first `free` ranges.
double maximize(const Graph& formula, const std::vector<Range>& ranges, size_t free) {
  std::priority_queue<Region> regions;
  regions.push({.ranges = ranges, .bound = bound_within(formula, ranges)});
  for (int64_t splits = 0; splits < kMostSplits && regions.top().bound > -kInfinity; ++splits) {
    poll_cancellation();
    const std::optional<size_t> symbol = symbol_to_split(formula, regions.top(), free);
    if (!symbol) break;
    std::array halves = {regions.top(), regions.top()};
    regions.pop();
    const double middle = middle_of(halves[0].ranges[*symbol]).value();
    halves[0].ranges[*symbol].high = middle;
    halves[1].ranges[*symbol].low = middle + 1;
    for (Region& half : halves) {
      half.bound = bound_within(formula, half.ranges);
      ++half.splits;
      regions.push(std::move(half));
    }
  }
  return regions.top().bound;
}

}  // namespace

/// A size and conditions on it, as a small graph whose inputs are the free symbols.
class SizeSearch::Problem {
 public:
  Problem(const SizeSearch& search, const Size& size) : search_(search), size_(copy(size)) {}

  void assume(NodeId condition) { conditions_.push_back(copy(condition)); }

  /// The symbols that only the `wide` conditions have are never split.
  double solve(const std::vector<NodeId>& wide) {
    const size_t free = ranges_.size();
    for (const NodeId condition : wide) assume(condition);
    Values outputs = conditions_;
    outputs.insert(outputs.begin(), size_);
    return maximize(builder_.finish(outputs), ranges_, free);
  }

 private:
  Value add(const Primitive& op, const Values& operands) {
    const auto* math = op.as<prim::Binary>();
    if (math != nullptr && !operands[1].is_constant() &&
        (math->kind == prim::Binary::Div || math->kind == prim::Binary::FloorDiv))
      conditions_.push_back(~equal(operands[1], 0));
    return builder_.add(op, operands);
  }

  Value copy(NodeId id) {
    if (const auto known = nodes_.find(id); known != nodes_.end()) return known->second;
    const Node& node = search_.graph_[id];
    Values operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(copy(operand));
    const auto* size = node.op.as<prim::SizeValue>();
    const Value value = size != nullptr ? copy(size->size) : add(node.op, operands);
    return nodes_.emplace(id, value).first->second;
  }

  Value copy(const Size& size) {
    if (size.is_fixed()) return integer(builder_, size);
    const std::string text = to_string(size);
    if (const auto known = sizes_.find(text); known != sizes_.end()) return known->second;
    if (!size.symbol_name().empty()) return sizes_.emplace(text, copy_symbol(size)).first->second;
    using enum prim::Binary::Kind;
    constexpr std::array kKinds = {Add, Mul, FloorDiv, Min};
    const Size::Operation last = size.split();
    const Value value =
        add(prim::Binary{kKinds.at(last.kind)}, {copy(last.left), copy(last.right)});
    return sizes_.emplace(text, value).first->second;
  }

  Value copy_symbol(const Size& symbol) {
    const auto definition = search_.definitions_.find(symbol.symbol_name());
    if (definition == search_.definitions_.end()) {
      const auto narrowed = search_.narrowed_.find(symbol.symbol_name());
      ranges_.push_back(
          to_range(narrowed == search_.narrowed_.end() ? symbol.bounds() : narrowed->second));
      return builder_.input({DType::Int64, {}});
    }
    const Value value = copy(definition->second);
    const auto [low, high] = symbol.bounds();
    return minimum(maximum(value, integer(builder_, low)), integer(builder_, high));
  }

  const SizeSearch& search_;
  Builder builder_;
  std::vector<Range> ranges_;  ///< By input.
  std::map<NodeId, Value> nodes_;
  std::map<std::string, Value> sizes_;
  Values conditions_;
  Value size_;  ///< Last, since making it uses the other members.
};

SizeSearch::SizeSearch(const Graph& graph) : graph_(graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    add_if_formula(id);
    const Node& node = graph[id];
    if (!node.op.is<prim::BindSymbol, prim::Check>()) continue;
    const NodeId operand = node.operands[0];
    const auto formula = formulas_.find(operand);
    if (formula == formulas_.end()) continue;
    if (const auto* binding = node.op.as<prim::BindSymbol>()) {
      definitions_.emplace(binding->symbol.symbol_name(), operand);
    } else {
      for (const auto& [name, bounds] : formula->second.free) conditions_[name].push_back(operand);
    }
  }
}

SizeSearch::Formula SizeSearch::formula_of(const Size& size) const {
  Symbols symbols;
  size.collect_symbols(symbols);
  Formula formula;
  for (const auto& symbol : symbols) {
    const auto definition = definitions_.find(symbol.first);
    if (definition == definitions_.end()) {
      formula.free.insert(symbol);
    } else {
      formula.include(formulas_.at(definition->second));
    }
  }
  return formula;
}

void SizeSearch::add_if_formula(NodeId id) {
  using namespace prim;
  const Node& node = graph_[id];
  if (!node.op.is<SizeValue, Constant, Unary, Binary, Clamp, Select, Cast, Reshape>() ||
      element_count(node.type.shape) != 1)
    return;
  const auto* size = node.op.as<SizeValue>();
  Formula formula = size != nullptr ? formula_of(size->size) : Formula();
  for (const NodeId operand : node.operands) {
    const auto part = formulas_.find(operand);
    if (part == formulas_.end()) return;
    formula.include(part->second);
  }
  if (formula.depth <= kDeepestFormula) formulas_.emplace(id, std::move(formula));
}

int64_t SizeSearch::largest(const Size& size) const {
  Problem problem(*this, size);
  Symbols free = formula_of(size).free;
  // A condition may bring in other symbols, whose own conditions then matter too.
  std::set<NodeId> seen;
  std::vector<NodeId> wide;
  for (Symbols pending = free; !pending.empty();) {
    const auto conditions = conditions_.find(pending.extract(pending.begin()).key());
    if (conditions == conditions_.end()) continue;
    for (const NodeId condition : conditions->second) {
      if (!seen.insert(condition).second) continue;
      Symbols added = formulas_.at(condition).free;
      std::erase_if(added, [&](const auto& symbol) { return free.contains(symbol.first); });
      if (!added.empty() && free.size() + added.size() > kMostFreeSymbols) {
        wide.push_back(condition);
        continue;
      }
      free.insert(added.begin(), added.end());
      pending.merge(added);
      problem.assume(condition);
    }
  }
  // Where every call fails, no bound is better than another.
  const int64_t found = to_bounds({.high = problem.solve(wide)}).max;
  return size.bounds().contains(found) ? found : size.bounds().max;
}

}  // namespace taper
