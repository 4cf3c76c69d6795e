#include "engines/cpu/steps/panels.h"

#include <cmath>

namespace taper::cpu {

Panels::Panels(int64_t k, int64_t columns, const SimdFacts& simd)
    : k_(k),
      columns_(columns),
      lanes_(simd.lanes),
      count_(ceil_div(columns, lanes_ * simd.panel_vectors)),
      least_width_(ceil_div(columns, lanes_) / count_ * lanes_),
      wider_(ceil_div(columns, lanes_) % count_) {}

PanelPacker::PanelPacker(const Layout& matrix, const SimdFacts& simd)
    : panels_(matrix.element_count() / matrix.shape.back(), matrix.shape.back(), simd) {
  copies_.reserve(panels_.count());
  const int64_t last = matrix.rank() - 1;
  for (int64_t panel = 0; panel < panels_.count(); ++panel) {
    const Interval columns = panels_.columns(panel);
    SmallDims padded = matrix.shape;
    padded.back() = panels_.width(panel);
    copies_.emplace_back(Layout::contiguous(padded).slice(last, 0, columns.size()),
                         matrix.slice(last, columns.begin, columns.size()), sizeof(float));
  }
}

void PanelPacker::pack(int64_t panel, const float* matrix, float* packed) const {
  float* to = packed + panels_.offset(panel);
  if (panels_.width(panel) > panels_.columns(panel).size())
    std::fill_n(to, panels_.k() * panels_.width(panel), 0.0F);
  copies_[panel].run(to, matrix);
}

void multiply(std::span<const Tile> tiles, const Run* runs, const Panels& panels, Interval range,
              Interval k_range, const CacheBlock& block, const Operands& operands) {
  const auto weights = [&](int64_t panel, int64_t first) {
    return operands.packed + panels.offset(panel) + (first * panels.width(panel));
  };
  for (int64_t first = k_range.begin; first < k_range.end; first += block.k) {
    const Interval k{first, std::min(first + block.k, k_range.end)};
    const bool is_last = k.end == k_range.end;
    for (int64_t panel = range.begin, end = panel; panel < range.end; panel = end) {
      const Interval columns = panels.columns(panel);
      const int64_t limit = std::min(panel + block.panels, range.end);
      while (end < limit && panels.columns(end).size() == columns.size()) ++end;
      const float* upcoming = operands.upcoming;
      if (end < range.end) {
        upcoming = weights(end, first);
      } else if (!is_last) {
        upcoming = weights(range.begin, k.end);
      }
      const auto at_column = [&](const float* row) {
        return row == nullptr ? nullptr : row + columns.begin;
      };
      gemm_microkernel({.tiles = tiles,
                        .runs = runs,
                        .k_range = k,
                        .columns = columns.size(),
                        .input = operands.input,
                        .panel = weights(panel, 0),
                        .output = operands.output + columns.begin,
                        .accumulates = first > k_range.begin,
                        .bias = at_column(operands.bias),
                        .epilogue = is_last ? operands.epilogue : nullptr,
                        .residual = at_column(operands.residual),
                        .upcoming = upcoming,
                        .panels = end - panel,
                        .panel_stride = panels.k() * panels.width(panel)});
    }
  }
}

int64_t k_block_size(const Panels& panels, int64_t tiles) {
  // Each block loads and stores a tile's sums, which is then under 1% of its work, and a panel of
  // this K leaves most of the cache to the input.
  constexpr int64_t kCachedK = 512;
  // A lone tile waits for its weights, and gets them soonest in long runs.
  constexpr int64_t kStreamedK = 4096;
  // Rounding errors grow with the length of a block and with the number of blocks, so a very long
  // sum has the two equal.
  const int64_t most =
      std::max(tiles == 1 ? kStreamedK : kCachedK, static_cast<int64_t>(std::sqrt(panels.k())));
  return ceil_div(panels.k(), ceil_div(panels.k(), most));
}

int64_t panels_at_once(const Machine& machine, const Panels& panels, int64_t k) {
  // They share the cache with the upcoming ones, and with a block of inputs and of results.
  return std::max<int64_t>(machine.cache_floats / 8 / (k * panels.width(0)), 1);
}

}  // namespace taper::cpu
