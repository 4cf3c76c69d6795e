#include "passes/long_sums.h"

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
  if (const auto* sums = op.as<prim::Cumulate>()) return {shape_of(0)[sums->axis]};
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
  const bool is_dot_product =
      node.op.is<prim::MatMul>() && node.type.shape.back() == 1 && node.type.shape.end()[-2] == 1;
  if (is_dot_product || !node.op.is<prim::MatMul, prim::Convolution>()) return true;
  // A layer's terms differ in sign, so it drifts less, and a delegate may add quantised ones as
  // integers. The limit is above the widest layers in common use.
  return terms > 32 * kShortSum &&
         !graph[behind_views(graph, node.operands[1])].op.is<prim::Dequantise>();
}

}  // namespace taper
