#include "engines/cpu/adapt.h"

#include "engines/common/convolutions.h"
#include "passes/decompose.h"
#include "passes/patterns.h"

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
  if (x.is_constant() || element_count(x.shape()) == 0) return std::nullopt;
  if (const Value plain = plain_convolution(x); plain != x) return plain;
  const auto* op = x.as<prim::Convolution>();
  return op != nullptr && has_too_many_edges(*op) ? decompose(x) : simplify_view(x, uses);
}

}  // namespace

Graph adapt(Graph graph) { return rewrite(std::move(graph), adapt_node); }

}  // namespace taper::cpu
