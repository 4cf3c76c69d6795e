#include "compiler/tighten_sizes.h"

#include <set>

#include "base/layout.h"
#include "graph/control.h"
#include "graph/size_search.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

void collect_narrower_symbols(const Graph& graph, Bindings& narrower) {
  SizeSearch search(graph);
  for (const Node& node : graph.nodes) {
    for (const prim::Body& body : node.op.bodies()) collect_narrower_symbols(*body, narrower);
    const auto* binding = node.op.as<prim::BindSymbol>();
    if (binding == nullptr) continue;
    const std::string name = binding->symbol.symbol_name();
    const Bounds bounds{.min = binding->symbol.bounds().min,
                        .max = search.largest(binding->symbol)};
    if (bounds == binding->symbol.bounds()) continue;
    narrower[name] = Size::symbol(name, bounds);
    search.narrow(name, bounds);
  }
}

/// The quotients in a graph's shapes that never reach their bounds.
class LooseQuotients {
 public:
  explicit LooseQuotients(const Graph& graph) : search_(graph) {
    for (const Node& node : graph.nodes) {
      for (const Size& size : node.type.shape) visit(size, node.origins);
    }
  }

  /// For each one's text, its minimum with the new bound.
  const Bindings& clamped() const { return clamped_; }

  /// A bound may follow from a check on the quotient, which the clamp makes pass. These checks
  /// stand in for it, and do not divide.
  void add_checks(Builder& builder) const {
    for (const auto& [division, largest, origins] : found_) {
      builder.set_origins(origins);
      check(integer(builder, division.left) < integer(builder, division.right * (largest + 1)),
            fmt::format("the size ({}) // ({}) must be at most {}", to_string(division.left),
                        to_string(division.right), largest));
    }
  }

 private:
  struct Found {
    Size::Operation division;
    int64_t largest;
    Origins origins;
  };

  void visit(const Size& size, const Origins& origins) {
    if (size.is_fixed()) return;
    const std::string text = to_string(size);
    if (!seen_.insert(text).second || !size.symbol_name().empty()) return;
    const Size::Operation last = size.split();
    visit(last.left, origins);
    visit(last.right, origins);
    if (last.kind != Size::Operation::FloorDiv || last.right.is_fixed()) return;
    const int64_t largest = search_.largest(size);
    if (largest == size.bounds().max) return;
    clamped_.emplace(text, min(size.substitute(clamped_), largest));
    found_.push_back({.division = last, .largest = largest, .origins = origins});
  }

  SizeSearch search_;
  std::set<std::string> seen_;
  Bindings clamped_;
  std::vector<Found> found_;
};

}  // namespace

Graph tighten_symbols(Graph graph) {
  Bindings narrower;
  collect_narrower_symbols(graph, narrower);
  if (narrower.empty()) return graph;
  return specialize(graph, narrower);
}

Graph tighten_quotients(Graph graph) {
  const LooseQuotients quotients(graph);
  if (quotients.clamped().empty()) return graph;
  Builder builder;
  Values values;
  values.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    builder.set_origins(node.origins);
    values.push_back(add_copy(builder, node.op, permuted(values, node.operands)));
  }
  quotients.add_checks(builder);
  return specialize(builder.finish(permuted(values, graph.outputs)), quotients.clamped());
}

}  // namespace taper
