#include "engines/cpu/adapt.h"

#include "engines/common/convolutions.h"
#include "engines/cpu/quantised.h"
#include "engines/cpu/rearrange.h"
#include "passes/decompose.h"
#include "passes/patterns.h"
#include "passes/quantised.h"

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

Rewritten adapt_node(Value x, const Uses& uses) {
  if (x.is_constant()) return view_before_dequantising(x);
  if (element_count(x.shape()) == 0) return std::nullopt;
  if (const Rewritten rows = gather_before_dequantising(x)) return rows;
  if (x.as<prim::Dequantise>() != nullptr && x.operand(0).dtype() == DType::Int8 && affine_of(x))
    return with_other_sign(x);
  for (const auto pattern : {affine_as_filter, norm_by_channels, gate_weights, merge_score_biases,
                             recognise_attention}) {
    if (const Rewritten better = pattern(x, uses)) return better;
  }
  if (const Value plain = plain_convolution(x); plain != x) return plain;
  const auto* op = x.as<prim::Convolution>();
  return op != nullptr && has_too_many_edges(*op) ? decompose(x) : simplify_view(x, uses);
}

Rewritten decompose_unusual(Value x, const Uses& /*uses*/) {
  const Graph& graph = x.builder().graph();
  const bool lacks_kernel = x.node().op.is<prim::Quantise, prim::Dequantise, prim::Unpack>() &&
                            !x.is_constant() && !byte_affine(graph, x.id()) &&
                            !byte_rounding(graph, x.id());
  return lacks_kernel ? decompose(x) : std::nullopt;
}

}  // namespace

Graph adapt(Graph graph) {
  graph = rewrite(std::move(graph), adapt_node);
  // Only now, when each `Quantise` that can make uint8 does.
  const bool is_quantised =
      std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.is_quantisation(); });
  return is_quantised ? rewrite(std::move(graph), decompose_unusual) : std::move(graph);
}

}  // namespace taper::cpu
