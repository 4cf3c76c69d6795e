#include "passes/relax_sizes.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

using prim::Binary;

Symbols symbols_in_shapes(const Graph& graph) {
  Symbols symbols;
  for (const Node& node : graph.nodes) {
    for (const Size& size : node.type.shape) size.collect_symbols(symbols);
    if (!node.op.is<prim::BindSymbol, prim::SizeValue, prim::Slice, prim::Update>())
      node.op.collect_symbols(symbols);
    for (const prim::Body& body : node.op.bodies()) symbols.merge(symbols_in(*body));
  }
  return symbols;
}

class Relaxer {
 public:
  explicit Relaxer(const Graph& graph) : graph_(graph), needed_(symbols_in_shapes(graph)) {}

  Value emit(Builder& builder, NodeId id, const Values& operands) {
    const Primitive& op = graph_[id].op;
    if (const auto* bound = op.as<prim::BindSymbol>();
        bound != nullptr && !needed_.contains(bound->symbol.symbol_name()))
      return relax(bound->symbol, operands[0]);
    if (const auto* number = op.as<prim::SizeValue>()) return compute(builder, number->size);
    if (const auto* part = op.as<prim::Slice>(); part != nullptr && is_relaxed(part->start))
      return gather(operands[0], part->axis, {positions(builder, *part)});
    if (const auto* part = op.as<prim::Update>(); part != nullptr && is_relaxed(part->start)) {
      const prim::Slice place{part->axis, part->start, operands[1].size(part->axis), part->step};
      return builder.add(prim::Scatter{part->axis, false, false},
                         {operands[0], operands[1], positions(builder, place)});
    }
    return add_copy(builder, op, operands);
  }

 private:
  /// Sizes were simplified on the strength of the symbol's range, so that is still checked.
  Value relax(const Size& symbol, Value x) {
    tensors_.emplace(symbol.symbol_name(), x);
    Builder& builder = x.builder();
    const Bounds range = symbol.bounds();
    if (const Bounds actual = bounds_of(x); intersect(actual, range) == actual) return x;
    const Value inside =
        binary(Binary::And, integer(builder, range.min) <= x, x <= integer(builder, range.max));
    return builder.add(
        prim::Check{fmt::format("the size {} must be {}", to_string(symbol), to_string(range))},
        {inside});
  }

  bool is_relaxed(const Size& size) const {
    Symbols symbols;
    size.collect_symbols(symbols);
    return std::ranges::any_of(symbols,
                               [&](const auto& symbol) { return tensors_.contains(symbol.first); });
  }

  Value compute(Builder& builder, const Size& size) const {
    if (!is_relaxed(size)) return integer(builder, size);
    if (const std::string name = size.symbol_name(); !name.empty()) return tensors_.at(name);
    const Size::Operation last = size.split();
    const Value left = compute(builder, last.left);
    constexpr std::array kKinds = {Binary::Add, Binary::Mul, Binary::FloorDiv, Binary::Min};
    return binary(kKinds.at(last.kind), left, compute(builder, last.right));
  }

  Value positions(Builder& builder, const prim::Slice& part) const {
    const Value steps = iota(builder, part.length) * integer(builder, part.step);
    return steps + compute(builder, part.start);
  }

  const Graph& graph_;
  Symbols needed_;
  std::map<std::string, Value> tensors_;
};

}  // namespace

Graph relax_sizes(Graph graph) {
  transform_bodies(graph, [](const Graph& body) { return relax_sizes(body); });
  const auto binds_symbol = [](const Node& node) { return node.op.is<prim::BindSymbol>(); };
  if (std::ranges::none_of(graph.nodes, binds_symbol)) return graph;
  Relaxer relaxer(graph);
  return rebuild(graph, std::bind_front(&Relaxer::emit, &relaxer));
}

}  // namespace taper
