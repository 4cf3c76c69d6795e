#include "engines/cpu/steps/panels.h"

#include <cmath>
#include <cstring>

#include "engines/cpu/kernels/elements.h"

namespace taper::cpu {
namespace {

/// Each block loads and stores a tile's sums, which is then under 1% of its work, and a panel of
/// this K leaves most of the cache to the input.
constexpr int64_t kCachedK = 512;

}  // namespace

Panels::Panels(int64_t k, int64_t columns, const SimdFacts& simd)
    : k_(k),
      columns_(columns),
      lanes_(simd.lanes),
      count_(ceil_div(columns, lanes_ * simd.panel_vectors)),
      least_width_(ceil_div(columns, lanes_) / count_ * lanes_),
      wider_(ceil_div(columns, lanes_) % count_) {}

PanelPacker::PanelPacker(const Layout& matrix, const SimdFacts& simd, int64_t element_size)
    : panels_(matrix.element_count() / matrix.shape.back(), matrix.shape.back(), simd),
      element_size_(element_size) {
  copies_.reserve(panels_.count());
  const int64_t last = matrix.rank() - 1;
  for (int64_t panel = 0; panel < panels_.count(); ++panel) {
    const Interval columns = panels_.columns(panel);
    SmallDims padded = matrix.shape;
    padded.back() = panels_.width(panel);
    copies_.emplace_back(Layout::contiguous(padded).slice(last, 0, columns.size()),
                         matrix.slice(last, columns.begin, columns.size()), element_size);
  }
}

void PanelPacker::pack(int64_t panel, const void* matrix, void* to) const {
  if (panels_.width(panel) > panels_.columns(panel).size())
    std::memset(to, 0, panels_.k() * panels_.width(panel) * element_size_);
  copies_[panel].run(to, matrix, {0, copies_[panel].pieces()}, copy_block_simd);
}

int64_t PackedMatrices::k_step() const {
  switch (kernel->cuts) {
    case Microkernel::BetweenWords: return format.values_per_word();
    case Microkernel::BetweenGroups: return panels.k() / format.groups;
    default: return panels.k();
  }
}

void multiply(std::span<const Tile> tiles, const Run* runs, const PackedMatrices& weights,
              Interval range, Interval k_range, const CacheBlock& block, const Operands& operands) {
  const Panels& panels = weights.panels;
  const Microkernel& kernel = *weights.kernel;
  const int64_t column_bytes = weights.format.bytes();
  // About how much of a column an element of K takes. This only guides prefetching.
  const int64_t k_bits = 8 * column_bytes / panels.k();
  const auto packed_at = [&](int64_t panel, int64_t k) {
    return operands.packed + weights.panel_offset(panel) + (k * panels.width(panel) * k_bits / 8);
  };
  for (int64_t first = k_range.begin; first < k_range.end; first += block.k) {
    const Interval k{first, std::min(first + block.k, k_range.end)};
    const bool is_last = k.end == k_range.end;
    for (int64_t panel = range.begin, end = panel; panel < range.end; panel = end) {
      const Interval columns = panels.columns(panel);
      const int64_t limit = std::min(panel + block.panels, range.end);
      while (end < limit && panels.columns(end).size() == columns.size()) ++end;
      const auto at_column = [&](auto* row) {
        return row == nullptr ? nullptr : row + columns.begin;
      };
      GemmBlock gemm{
          .tiles = tiles,
          .runs = runs,
          .k_range = k,
          .input = operands.input,
          .weights = {weights.format, packed_at(panel, 0), columns.size()},
          .to = {at_column(operands.to.output), at_column(operands.to.bias),
                 is_last ? operands.to.epilogue : nullptr, at_column(operands.to.residual)},
          .accumulates = first > k_range.begin,
          .input_start = operands.input_start,
          .panels = end - panel,
          .panel_stride = column_bytes * panels.width(panel),
          .int8 = operands.int8,
          .column = columns.begin};
      if (kernel.unpack != nullptr) {
        const int64_t floats = block.k * panels.width(panel);
        for (int64_t index = 0; index < gemm.panels; ++index) {
          kernel.unpack({weights.format, packed_at(panel + index, 0), columns.size()}, k,
                        operands.unpacked + (index * floats));
        }
        gemm.panel_stride = floats * int64_t{sizeof(float)};
        gemm.weights.data = reinterpret_cast<const std::byte*>(operands.unpacked);
        gemm.panel_start = first;
      }
      if (kernel.cuts != Microkernel::Nowhere) {
        gemm.upcoming = end < range.end ? packed_at(end, first)
                        : is_last       ? operands.upcoming
                                        : packed_at(range.begin, k.end);
        gemm.upcoming_bits = k_bits;
      }
      kernel.multiply(gemm);
    }
  }
}

int64_t k_block_size(const Panels& panels, int64_t tiles) {
  // A lone tile waits for its weights, and gets them soonest in long runs.
  constexpr int64_t kStreamedK = 4096;
  // Rounding errors grow with the length of a block and with the number of blocks, so a very long
  // sum has the two equal.
  const int64_t most =
      std::max(tiles == 1 ? kStreamedK : kCachedK, static_cast<int64_t>(std::sqrt(panels.k())));
  return ceil_div(panels.k(), ceil_div(panels.k(), most));
}

CacheBlock cache_block(const Machine& machine, const PackedMatrices& weights, int64_t k) {
  k = round_up(weights.kernel->unpack != nullptr ? std::min(k, kCachedK) : k, weights.k_step());
  if (!weights.kernel->takes_many_panels) return {k, 1};
  // The panels share the cache with the upcoming ones, and with a block of inputs and of results.
  return {k, std::max<int64_t>(machine.cache_floats / 8 / (k * weights.panels.width(0)), 1)};
}

}  // namespace taper::cpu
