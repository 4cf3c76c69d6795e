#include "passes/uneven_levels.h"

#include <algorithm>

#include "base/elements.h"
#include "graph/evaluate.h"
#include "graph/quant_params.h"

namespace taper {
namespace {

constexpr double kSlope = 0.5;
constexpr double kIntercept = 4.5;

/// The symmetric `Dequantize` of even nibbles that a node is, or whose rows it looks up.
std::optional<NodeId> even_table_of(const Graph& graph, NodeId id) {
  if (graph[id].op == prim::Gather{0, false} && graph[id].operands.size() == 2)
    id = graph[id].operands[0];
  const Node& node = graph[id];
  if (!node.is_constant || !node.op.is<prim::Dequantize>()) return std::nullopt;
  const auto* unpack = graph[node.operands[0]].op.as<prim::Unpack>();
  const bool fits = unpack != nullptr && unpack->bits == 4 && !unpack->is_uneven &&
                    splat_value(graph, node.operands[2]) == 0;
  return fits ? std::optional(id) : std::nullopt;
}

bool is_magnitude(const Graph& graph, NodeId id) {
  if (graph[id].op != prim::Unary{prim::Unary::Abs}) return false;
  const std::optional<NodeId> table = even_table_of(graph, graph[id].operands[0]);
  return table &&
         std::ranges::all_of(widen<float>(evaluate_constant(graph, graph[*table].operands[1])),
                             [](float scale) { return scale == kSlope; });
}

bool is_second_factor(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.op == prim::Binary{prim::Binary::Add} &&
         splat_value(graph, node.operands[1]) == kIntercept &&
         graph[node.operands[0]].type == node.type && is_magnitude(graph, node.operands[0]);
}

bool is_product(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.op == prim::Binary{prim::Binary::Mul} && is_second_factor(graph, node.operands[1]);
}

Value with_levels(Value table, bool is_uneven) {
  prim::Unpack op = *table.operand(0).as<prim::Unpack>();
  op.is_uneven = is_uneven;
  return dequantize(table.builder().add(op, {table.operand(0).operand(0)}),
                    quant_tensors_of(table));
}

}  // namespace

Value spell_uneven_rows(Value table, Value indices) {
  const Value even = with_levels(table, false);
  const Value halves =
      dequantize(even.operand(0), {full(even, {even.size(0), 1}, kSlope), even.operand(2)});
  return gather(even, 0, {indices}) *
         (unary(prim::Unary::Abs, gather(halves, 0, {indices})) + kIntercept);
}

bool spells_uneven_levels(const Graph& graph, NodeId id) {
  return is_magnitude(graph, id) || is_second_factor(graph, id) || is_product(graph, id);
}

Rewritten recognize_uneven_levels(Value x) {
  const Graph& graph = x.builder().graph();
  if (!is_product(graph, x.id()) || !even_table_of(graph, x.operand(0).id())) return std::nullopt;
  const Value first = x.operand(0);
  const Value second = x.operand(1).operand(0).operand(0);
  const bool looks_up = first.as<prim::Gather>() != nullptr;
  if (first.node().op != second.node().op || (looks_up && first.operand(1) != second.operand(1)))
    return std::nullopt;
  const auto table_of = [&](Value rows) { return looks_up ? rows.operand(0) : rows; };
  if (table_of(first).operand(0) != table_of(second).operand(0)) return std::nullopt;
  const Value table = with_levels(table_of(first), true);
  return looks_up ? gather(table, 0, {first.operand(1)}) : table;
}

}  // namespace taper
