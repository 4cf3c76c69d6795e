#include "engines/cpu/adapt.h"

#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/rearrange.h"
#include "engines/cpu/steps/stencil.h"
#include "passes/convolutions.h"
#include "passes/decompose.h"
#include "passes/patterns.h"
#include "passes/simplify_quantized.h"
#include "passes/used_rows.h"

namespace taper::cpu {
namespace {

/// Each window that overlaps the padding differently gets its own list of taps. For a very long
/// filter, those lists would take more memory than a padded copy of the image.
bool has_too_many_edges(const prim::Convolution& op) {
  constexpr double kMostTaps = 1 << 18;
  double edges = 1;
  double taps = 1;
  for (const prim::Window& window : op.windows) {
    edges *= static_cast<double>(
        1 + std::min((window.pad_before + window.pad_after) / window.stride, 2 * window.size));
    taps *= static_cast<double>(window.size);
  }
  return edges > 1 && edges * taps > kMostTaps;
}

/// Such as two gradient filters for each color. A stencil runs those as they are.
bool filters_few_planes(Value x) {
  const auto* op = x.as<prim::Convolution>();
  return op != nullptr && op->groups > 1 && op->groups <= kMostStencilGroups &&
         op->groups < x.size(1).value() && !computes_in_int8(x.builder().graph(), x.id());
}

/// Attention reads 16-bit keys and values where they lie, if their casts come just before it.
Rewritten widen_cache_last(Value x, const Uses& /*uses*/) {
  if (x.as<prim::Attention>() == nullptr) return std::nullopt;
  Values operands = x.operands();
  for (Value& cache : std::span(operands).subspan(1, 2)) {
    if (cache.node().op.is_view() && widened_from(x.builder().graph(), cache.id()))
      cache = cast(with_same_views(cache, behind_views(cache).operand(0)), DType::Float32);
  }
  return operands != x.operands() ? Rewritten(x.builder().add(x.node().op, operands))
                                  : std::nullopt;
}

Rewritten adapt_node(Value x, const Uses& uses) {
  if (x.is_constant()) return view_before_dequantizing(x);
  if (element_count(x.shape()) == 0) return std::nullopt;
  if (const Rewritten rows = gather_before_dequantizing(x)) return rows;
  if (x.as<prim::Dequantize>() != nullptr && x.operand(0).dtype() == DType::Int8 &&
      quant_params_of(x))
    return with_other_sign(x);
  for (const auto pattern :
       {batch_norm_as_filter, norm_by_channels, gate_weights, merge_score_biases,
        recognize_attention, merge_projections, widen_cache_last}) {
    if (const Rewritten better = pattern(x, uses)) return better;
  }
  if (const Value plain = filters_few_planes(x) ? x : plain_convolution(x); plain != x)
    return plain;
  const auto* op = x.as<prim::Convolution>();
  return op != nullptr && has_too_many_edges(*op) ? decompose(x) : simplify_view(x, uses);
}

Rewritten decompose_unusual(Value x, const Uses& /*uses*/) {
  const Graph& graph = x.builder().graph();
  const bool lacks_kernel = x.node().op.is<prim::Quantize, prim::Dequantize, prim::Unpack>() &&
                            !x.is_constant() && !uint8_params(graph, x.id()) &&
                            !uint8_quantizer(graph, x.id());
  return lacks_kernel ? decompose(x) : std::nullopt;
}

}  // namespace

Graph adapt(Graph graph) {
  graph = rewrite(compute_used_rows(std::move(graph)), adapt_node);
  // Only now, when each `Quantize` that can make uint8 does.
  const bool quantizes = std::ranges::any_of(
      graph.nodes, [](const Node& node) { return node.op.is_quantization() && !node.is_constant; });
  return quantizes ? rewrite(std::move(graph), decompose_unusual) : std::move(graph);
}

}  // namespace taper::cpu
