#include "engines/cpu/steps/panels.h"

namespace taper::cpu {

Panels::Panels(int64_t depth, int64_t columns, const SimdFacts& simd)
    : depth_(depth), lanes_(simd.lanes) {
  // Panels of equal widths are quicker than full ones followed by a very narrow one.
  const int64_t vectors = ceil_div(columns, lanes_);
  const int64_t count = ceil_div(vectors, simd.panel_vectors);
  for (int64_t panel = 0; panel < count; ++panel) {
    const Interval share = even_share(vectors, count, panel);
    ranges_.push_back({share.begin * lanes_, std::min(share.end * lanes_, columns)});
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
              int64_t block_depth, const Operands& operands) {
  const auto weights = [&](int64_t panel, int64_t first) {
    const int64_t terms = std::min(block_depth, panels.depth() - first);
    return std::span(operands.packed + panels.offset(panel) + (first * panels.width(panel)),
                     terms * panels.width(panel));
  };
  for (int64_t first = 0; first < panels.depth(); first += block_depth) {
    const Interval depth{first, std::min(first + block_depth, panels.depth())};
    const bool is_last = depth.end == panels.depth();
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      std::span<const float> upcoming = operands.upcoming;
      if (panel + 1 < range.end) {
        upcoming = weights(panel + 1, first);
      } else if (!is_last) {
        upcoming = weights(range.begin, depth.end);
      }
      const Interval columns = panels.columns(panel);
      const auto at_column = [&](const float* row) {
        return row == nullptr ? nullptr : row + columns.begin;
      };
      multiply_tiles({tiles, runs, depth, columns.size(), operands.input,
                      operands.packed + panels.offset(panel), operands.output + columns.begin,
                      first > 0, at_column(operands.bias), is_last ? operands.epilogue : nullptr,
                      at_column(operands.residual), upcoming});
    }
  }
}

}  // namespace taper::cpu
