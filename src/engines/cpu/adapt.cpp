#include "engines/cpu/adapt.h"

#include "passes/decompose.h"
#include "passes/patterns.h"

namespace taper::cpu {
namespace {

/// A widely dilated filter on a small image has outer taps that never leave the padding.
Value drop_dead_taps(prim::Convolution op, Value x) {
  Value weight = x.operand(1);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    prim::Window& window = op.windows[axis - 2];
    const int64_t last_output = x.size(axis).value() - 1;
    int64_t first = 0;
    for (; window.size > 1 && window.pad_before >= window.dilation &&
           window.source(last_output, 0) < 0;
         ++first) {
      window.pad_before -= window.dilation;
      --window.size;
    }
    while (window.size > 1 && window.pad_after >= window.dilation &&
           window.source(0, window.size - 1) >= x.operand(0).size(axis).value()) {
      window.pad_after -= window.dilation;
      --window.size;
    }
    weight = slice(weight, axis, first, window.size);
  }
  return x.builder().add(op, {x.operand(0), weight, x.operand(2)});
}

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
  if (x.as<prim::TransposedConvolution>() != nullptr) return decompose(x);
  const auto* op = x.as<prim::Convolution>();
  if (op == nullptr) return simplify_view(x, uses);
  // Several filters for each channel are one filter for each copy of it.
  const int64_t outputs = x.size(1).value();
  if (op->groups > 1 && op->groups < outputs && x.operand(1).size(1) == 1) {
    const Value copies =
        move_axis(repeat_each(move_axis(x.operand(0), 1, -1), -1, outputs / op->groups), -1, 1);
    return x.builder().add(prim::Convolution{op->windows, outputs},
                           {copies, x.operand(1), x.operand(2)});
  }
  const Value trimmed = drop_dead_taps(*op, x);
  return trimmed == x && has_too_many_edges(*op) ? decompose(x) : trimmed;
}

}  // namespace

Graph adapt(Graph graph) { return rewrite(std::move(graph), adapt_node); }

}  // namespace taper::cpu
