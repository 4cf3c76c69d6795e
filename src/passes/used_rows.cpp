#include "passes/used_rows.h"

#include "passes/rewrite.h"

namespace taper {
namespace {

/// A slice of length 1, or else all of a value.
using Row = std::optional<prim::Slice>;
using Rows = std::vector<Row>;

prim::Slice along(prim::Slice row, int64_t axis) {
  row.axis = axis;
  return row;
}

/// The axis of `from` that a reshape leaves as this one of `to`.
std::optional<int64_t> same_axis(const Shape& from, const Shape& to, int64_t axis) {
  const Size outer = element_count({to.begin(), to.begin() + axis});
  for (int64_t k = 0; k < std::ssize(from); ++k) {
    if (from[k] == to[axis] && element_count({from.begin(), from.begin() + k}) == outer) return k;
  }
  return std::nullopt;
}

/// What one row of a node needs of each operand. Nothing if it cannot be computed by itself.
std::optional<Rows> operand_rows(const Graph& graph, const Node& node, const prim::Slice& row) {
  // Integers stay whole, since dividing them can fail in any row.
  if (node.is_constant || !is_float(node.type.dtype)) return std::nullopt;
  const int64_t rank = node.type.rank();
  Rows rows(node.operands.size());
  const auto unless_broadcast = [&](size_t k) {
    const Size& size = graph[node.operands[k]].type.shape[row.axis];
    if (size != 1) rows[k] = row;
    return size == 1 || size == node.type.shape[row.axis];
  };
  if (node.op.is_elementwise()) {
    for (size_t k = 0; k < rows.size(); ++k) {
      if (!unless_broadcast(k)) return std::nullopt;
    }
  } else if (const auto* permute = node.op.as<prim::Permute>()) {
    rows[0] = along(row, permute->order[row.axis]);
  } else if (node.op.is<prim::Reshape>()) {
    const auto axis = same_axis(graph[node.operands[0]].type.shape, node.type.shape, row.axis);
    if (!axis) return std::nullopt;
    rows[0] = along(row, *axis);
  } else if (const auto* rounding = node.op.as<prim::FakeQuantize>();
             (rounding != nullptr && row.axis < rounding->axis) ||
             (node.op.is<prim::Norm>() && row.axis < rank - 1) ||
             (node.op.is<prim::MatMul>() && row.axis == rank - 2) ||
             (node.op.is<prim::Attention>() && row.axis == 2 && unless_broadcast(3))) {
    rows[0] = row;
  } else {
    return std::nullopt;
  }
  return rows;
}

/// Goes backwards, so that each node knows what all its users need.
class RowFinder {
 public:
  explicit RowFinder(const Graph& graph)
      : graph_(graph), is_used_(graph.size()), used_(graph.size()), needs_(graph.size()) {
    for (const NodeId id : graph.outputs) use(id, std::nullopt);
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      const Node& node = graph[id];
      if (const Row& row = used_[id]) needs_[id] = operand_rows(graph, node, *row);
      if (!needs_[id]) used_[id].reset();
      const auto* slice = node.op.as<prim::Slice>();
      if (slice != nullptr && slice->length == 1) needs_[id] = Rows{*slice};
      for (size_t k = 0; k < node.operands.size(); ++k)
        use(node.operands[k], needs_[id].has_value() ? needs_[id].value()[k] : std::nullopt);
      saves_a_matmul_ |= used_[id] && node.op.is<prim::MatMul>();
    }
  }

  bool saves_a_matmul() const { return saves_a_matmul_; }

  Value operator()(Builder& builder, NodeId id, Values operands) const {
    const Node& node = graph_[id];
    const std::optional<Rows>& needs = needs_[id];
    if (!needs) return add_copy(builder, node.op, operands);
    for (size_t k = 0; k < operands.size(); ++k) {
      const Row& row = (*needs)[k];
      if (row && !used_[node.operands[k]]) operands[k] = builder.add(*row, {operands[k]});
    }
    if (node.op.is<prim::Slice>()) return operands[0];
    if (!node.op.is<prim::Reshape>()) return builder.add(node.op, operands);
    Shape shape = node.type.shape;
    shape[used_[id].value().axis] = 1;
    return reshape(operands[0], shape);
  }

 private:
  void use(NodeId id, const Row& row) {
    used_[id] = !is_used_[id] || used_[id] == row ? row : std::nullopt;
    is_used_[id] = true;
  }

  const Graph& graph_;
  std::vector<bool> is_used_;
  Rows used_;  ///< The only row that is computed of each node.
  std::vector<std::optional<Rows>> needs_;
  bool saves_a_matmul_ = false;
};

}  // namespace

Graph compute_used_rows(Graph graph) {
  const RowFinder finder(graph);
  return finder.saves_a_matmul() ? rebuild(graph, std::cref(finder)) : std::move(graph);
}

}  // namespace taper
