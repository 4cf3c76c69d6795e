#include "engines/cpu/steps/panels.h"

#include <cmath>

namespace taper::cpu {

Panels::Panels(int64_t depth, int64_t columns, const SimdFacts& simd)
    : depth_(depth), lanes_(simd.lanes) {
  // Panels of nearly equal widths are quicker than full ones followed by a very narrow one.
  const int64_t vectors = ceil_div(columns, lanes_);
  const int64_t count = ceil_div(vectors, simd.panel_vectors);
  for (int64_t panel = 0, begin = 0; panel < count; ++panel) {
    const int64_t end = begin + ceil_div(vectors - begin, count - panel);
    ranges_.push_back({begin * lanes_, std::min(end * lanes_, columns)});
    begin = end;
  }
}

PanelPacker::PanelPacker(const Layout& matrix, const SimdFacts& simd)
    : panels_(matrix.element_count() / matrix.shape.back(), matrix.shape.back(), simd) {
  const int64_t last = matrix.rank() - 1;
  for (int64_t panel = 0; panel < panels_.count(); ++panel) {
    const Interval columns = panels_.columns(panel);
    Dims padded = matrix.shape;
    padded.back() = panels_.width(panel);
    copies_.emplace_back(Layout::contiguous(padded).slice(last, 0, columns.size()),
                         matrix.slice(last, columns.begin, columns.size()), sizeof(float));
  }
}

void PanelPacker::pack(int64_t panel, const float* matrix, float* packed) const {
  float* to = packed + panels_.offset(panel);
  if (panels_.width(panel) > panels_.columns(panel).size())
    std::fill_n(to, panels_.depth() * panels_.width(panel), 0.0F);
  copies_[panel].run(to, matrix);
}

void multiply(std::span<const Tile> tiles, const Run* runs, const Panels& panels, Interval range,
              const CacheBlock& sweep, const Operands& operands) {
  const auto weights = [&](int64_t panel, int64_t first) {
    return operands.packed + panels.offset(panel) + (first * panels.width(panel));
  };
  for (int64_t first = 0; first < panels.depth(); first += sweep.depth) {
    const Interval depth{first, std::min(first + sweep.depth, panels.depth())};
    const bool is_last = depth.end == panels.depth();
    for (int64_t panel = range.begin, end = panel; panel < range.end; panel = end) {
      const Interval columns = panels.columns(panel);
      const int64_t limit = std::min(panel + sweep.panels, range.end);
      while (end < limit && panels.columns(end).size() == columns.size()) ++end;
      const float* upcoming = operands.upcoming;
      if (end < range.end) {
        upcoming = weights(end, first);
      } else if (!is_last) {
        upcoming = weights(range.begin, depth.end);
      }
      const auto at_column = [&](const float* row) {
        return row == nullptr ? nullptr : row + columns.begin;
      };
      gemm_microkernel({.tiles = tiles,
                        .runs = runs,
                        .depth = depth,
                        .columns = columns.size(),
                        .input = operands.input,
                        .panel = weights(panel, 0),
                        .output = operands.output + columns.begin,
                        .accumulates = first > 0,
                        .bias = at_column(operands.bias),
                        .epilogue = is_last ? operands.epilogue : nullptr,
                        .residual = at_column(operands.residual),
                        .upcoming = upcoming,
                        .panels = end - panel,
                        .panel_stride = panels.depth() * panels.width(panel)});
    }
  }
}

int64_t k_block_size(const Panels& panels, int64_t tiles) {
  // Each pass loads and stores a tile's sums, which is then under 1% of its work, and a panel of
  // this depth leaves most of the cache to the input.
  constexpr int64_t kCachedK = 512;
  // A lone tile waits for its weights, and gets them soonest in long runs.
  constexpr int64_t kStreamedK = 4096;
  // Rounding errors grow with the terms of a pass and with the number of passes, so a very long sum
  // has as many of each.
  const int64_t most =
      std::max(tiles == 1 ? kStreamedK : kCachedK, static_cast<int64_t>(std::sqrt(panels.depth())));
  return ceil_div(panels.depth(), ceil_div(panels.depth(), most));
}

int64_t panels_at_once(const Machine& machine, const Panels& panels, int64_t depth) {
  // They share the cache with the upcoming ones, and with a block of inputs and of results.
  return std::max<int64_t>(machine.cache_floats / 8 / (depth * panels.width(0)), 1);
}

}  // namespace taper::cpu
