#pragma once

#include <vector>

#include "base/strided_copy.h"
#include "engines/cpu/machine.h"

namespace taper::cpu {

/// The packed form of a GEMM's right-hand matrix. Its columns are cut into panels of a few vectors,
/// and each panel's K rows lie together, padded with zeros to whole vectors.
class Panels {
 public:
  Panels(int64_t k, int64_t columns, const SimdFacts& simd);

  int64_t count() const { return count_; }
  int64_t k() const { return k_; }
  int64_t columns() const { return columns_; }
  int64_t padded_columns() const { return first_column(count_); }
  int64_t floats() const { return k_ * padded_columns(); }
  Interval columns(int64_t panel) const {
    return {first_column(panel), std::min(first_column(panel + 1), columns_)};
  }
  /// Floats in one of its rows.
  int64_t width(int64_t panel) const { return least_width_ + (panel < wider_ ? lanes_ : 0); }
  int64_t offset(int64_t panel) const { return first_column(panel) * k_; }

 private:
  int64_t first_column(int64_t panel) const {
    return (panel * least_width_) + (std::min(panel, wider_) * lanes_);
  }

  int64_t k_;
  int64_t columns_;
  int64_t lanes_;
  int64_t count_;
  // Panels of nearly equal widths are quicker than full ones followed by a very narrow one.
  int64_t least_width_;
  int64_t wider_;  ///< How many, at the front, have one vector more.
};

/// Packs matrices of one layout, without allocating.
class PanelPacker {
 public:
  /// The layout's last axis is the columns, and the others together are K.
  PanelPacker(const Layout& matrix, const SimdFacts& simd);

  const Panels& panels() const { return panels_; }
  /// `matrix` is what the layout's offset counts from.
  void pack(int64_t panel, const float* matrix, float* packed) const;

 private:
  Panels panels_;
  std::vector<StridedCopy> copies_;
};

/// The operands of a GEMM, and where its results go.
struct Operands {
  const float* input;
  const float* packed;
  float* output;
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const float* residual = nullptr;
  /// The weights that this thread is likely to need after these.
  const float* upcoming = nullptr;
};

/// The block of weights that all of a task's tiles go through before the next: KC by NC.
struct CacheBlock {
  int64_t k;
  int64_t panels;
};

/// How much of K to take in one block, for so many tiles.
int64_t k_block_size(const Panels& panels, int64_t tiles);
int64_t panels_at_once(const Machine& machine, const Panels& panels, int64_t k);

/// Multiplies some tiles by a range of panels, over a range of K.
void multiply(std::span<const Tile> tiles, const Run* runs, const Panels& panels, Interval range,
              Interval k_range, const CacheBlock& block, const Operands& operands);

}  // namespace taper::cpu
