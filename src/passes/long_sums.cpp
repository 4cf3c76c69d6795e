#include "passes/long_sums.h"

#include <algorithm>

#include "base/layout.h"

namespace taper {
namespace {

/// The sizes whose product is the number of terms in each sum.
Shape summed_sizes(const Graph& graph, const Node& node) {
  const Primitive& op = node.op;
  const auto shape_of = [&](size_t k) -> const Shape& {
    return graph[node.operands[k]].type.shape;
  };
  if (const auto* sums = op.as<prim::Reduce>(); sums != nullptr && sums->kind <= prim::Reduce::Mean)
    return permuted(shape_of(0), sums->axes);
  if (const auto* sums = op.as<prim::CumSum>()) return {shape_of(0)[sums->axis]};
  if (const auto* softmax = op.as<prim::Softmax>()) return {shape_of(0)[softmax->axis]};
  if (op.is<prim::Norm, prim::MatMul>()) return {shape_of(0).back()};
  if (op.is<prim::Convolution>()) return {shape_of(1).begin() + 1, shape_of(1).end()};

  Shape window;
  if (const auto* pool = op.as<prim::Pool>(); pool != nullptr && pool->kind >= prim::Pool::Mean) {
    for (const prim::Window& each : pool->windows) window.emplace_back(each.size);
  }
  if (const auto* pool = op.as<prim::Resize>();
      pool != nullptr && pool->kind == prim::Resize::Area) {
    for (size_t axis = 2; const Size& size : pool->sizes) {
      const Size& length = shape_of(0)[axis++];
      window.push_back(length == size ? 1 : ceil_div(length, max(size, 1)));
    }
  }
  return window.empty() ? Shape{0} : window;
}

/// Whether a value is a few views and elementwise steps past a node that `is_source`.
bool comes_from(const Graph& graph, NodeId id, bool (*is_source)(const Graph&, const Node&),
                int steps = 8) {
  const Node& node = graph[id];
  if (is_source(graph, node)) return true;
  if (steps == 0 || !(node.op.is_view() || node.op.is_elementwise() || node.op.is<prim::Pad>()))
    return false;
  return std::ranges::any_of(node.operands, [&](NodeId operand) {
    return comes_from(graph, operand, is_source, steps - 1);
  });
}

/// Whether a node is the softmax of an attention's scores, or the matmul after it.
bool is_attention(const Graph& graph, const Node& node) {
  if (node.op.is<prim::MatMul>()) {
    return comes_from(graph, node.operands[0],
                      [](const Graph&, const Node& each) { return each.op.is<prim::Softmax>(); });
  }
  return node.op.is<prim::Softmax>() &&
         comes_from(graph, node.operands[0], [](const Graph& whole, const Node& each) {
           return each.op.is<prim::MatMul>() && !whole[each.operands[1]].is_constant;
         });
}

}  // namespace

int64_t most_terms(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.type.dtype != DType::Float32) return 0;
  return element_count(summed_sizes(graph, node)).bounds().max;
}

bool has_long_sums(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const int64_t terms = most_terms(graph, id);
  if (terms <= 8 * kShortSum) return false;
  // Scores are a model's largest tensor, too large to copy as float64, and most calls come nowhere
  // near the longest context.
  if (is_attention(graph, node)) return terms > kShortSum * kShortSum && terms != kUnbounded;
  const bool is_dot_product =
      node.op.is<prim::MatMul>() && node.type.shape.back() == 1 && node.type.shape.end()[-2] == 1;
  if (is_dot_product || !node.op.is<prim::MatMul, prim::Convolution>()) return true;
  // A layer's terms differ in sign, so it drifts less, and a delegate may add quantized ones as
  // integers. The limit is above the widest layers in common use.
  return terms > 32 * kShortSum &&
         !graph[behind_views(graph, node.operands[1])].op.is<prim::Dequantize>();
}

}  // namespace taper
