#pragma once

#include <vector>

#include "base/strided_copy.h"
#include "engines/cpu/machine.h"

namespace taper::cpu {

/// The packed form of a product's right-hand matrix. Its columns are cut into panels of a few
/// vectors, and each panel's rows lie together, padded with zeros to whole vectors.
class Panels {
 public:
  Panels(int64_t depth, int64_t columns, const SimdFacts& simd);

  int64_t count() const { return std::ssize(ranges_); }
  int64_t depth() const { return depth_; }
  int64_t padded_columns() const { return (ranges_.back().end + lanes_ - 1) & -lanes_; }
  int64_t floats() const { return depth_ * padded_columns(); }
  Interval columns(int64_t panel) const { return ranges_[panel]; }
  /// Floats in one of its rows.
  int64_t width(int64_t panel) const { return (ranges_[panel].size() + lanes_ - 1) & -lanes_; }
  int64_t offset(int64_t panel) const { return ranges_[panel].begin * depth_; }

 private:
  int64_t depth_;
  int64_t lanes_;
  std::vector<Interval> ranges_;
};

/// Packs matrices of one layout, without allocating.
class PanelPacker {
 public:
  /// The layout's last axis is the columns, and the others together are the depth.
  PanelPacker(const Layout& matrix, const SimdFacts& simd);

  const Panels& panels() const { return panels_; }
  /// `matrix` is what the layout's offset counts from.
  void pack(int64_t panel, const float* matrix, float* packed) const;

 private:
  Panels panels_;
  std::vector<StridedCopy> copies_;
};

/// A factor of a product, and where its results go.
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

/// The block of weights that all of a task's tiles go through before the next.
struct CacheBlock {
  int64_t depth;
  int64_t panels;
};

/// How many terms of a sum to take in one pass over so many tiles.
int64_t k_block_size(const Panels& panels, int64_t tiles);
int64_t panels_at_once(const Machine& machine, const Panels& panels, int64_t depth);

/// Multiplies some tiles by a range of panels.
void multiply(std::span<const Tile> tiles, const Run* runs, const Panels& panels, Interval range,
              const CacheBlock& sweep, const Operands& operands);

}  // namespace taper::cpu
