#pragma once

#include <vector>

#include "base/strided_copy.h"
#include "engines/cpu/frame.h"
#include "engines/cpu/kernels/microkernels.h"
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
  /// The panel that has this column.
  int64_t holding(int64_t column) const {
    return column < first_column(wider_) ? column / (least_width_ + lanes_)
                                         : (column - (wider_ * lanes_)) / least_width_;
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
  PanelPacker(const Layout& matrix, const SimdFacts& simd, int64_t element_size = sizeof(float));

  const Panels& panels() const { return panels_; }
  /// Writes one panel. `matrix` is what the layout's offset counts from.
  void pack(int64_t panel, const void* matrix, void* to) const;

 private:
  Panels panels_;
  int64_t element_size_;
  std::vector<StridedCopy> copies_;
};

/// Right-hand matrices of one shape, packed one after another for a microkernel.
struct PackedMatrices {
  Panels panels;
  Address address;
  const Microkernel* kernel = &kFloat32Kernel;
  WeightFormat format = {32, 1, panels.k()};
  /// For `kInt16Kernel`: those of each matrix's input channels, one matrix after another. Null
  /// stands for ones.
  const float* gains = nullptr;

  /// Null unless they were packed while planning.
  const float* constant() const { return static_cast<const float*>(address.constant); }
  int64_t matrix_bytes() const { return panels.padded_columns() * format.bytes(); }
  int64_t panel_offset(int64_t panel) const { return panels.columns(panel).begin * format.bytes(); }
  /// A block of K starts at a multiple of this.
  int64_t k_step() const;
  /// The floats that the microkernel reads for a row of this length.
  int64_t prepared_length(int64_t length) const {
    return kernel->prepare != nullptr ? kernel->prepared_length(format, length) : length;
  }
  /// Whether rows that were prepared for these serve for the others too.
  bool prepares_like(const PackedMatrices& other) const {
    return kernel->prepare == other.kernel->prepare && format == other.format &&
           gains == other.gains;
  }
  /// Brings some rows into that form.
  void prepare(std::span<const Tile> tiles, int64_t length, int64_t matrix, const float* input,
               float* prepared, int64_t prepared_start = 0) const {
    kernel->prepare({tiles, format, length, gains != nullptr ? gains + (matrix * length) : nullptr,
                     input, prepared, prepared_start});
  }
};

/// The operands of one GEMM, and where its results go.
struct Operands {
  const void* input;
  const std::byte* packed;
  FloatOutput to;
  /// The weights that this thread is likely to need after these.
  const std::byte* upcoming = nullptr;
  int64_t input_start = 0;
  /// For a microkernel that unpacks: room for a `CacheBlock`.
  float* unpacked = nullptr;
  const Int8Scaling* int8 = nullptr;
};

/// The block of weights that all of a task's tiles go through before the next: KC by NC.
struct CacheBlock {
  int64_t k;
  int64_t panels;
};

/// How much of K to take in one block, for so many tiles.
int64_t k_block_size(const Panels& panels, int64_t tiles);
/// The nearest block to that which the microkernel takes.
CacheBlock cache_block(const Machine& machine, const PackedMatrices& weights, int64_t k);

/// Multiplies some tiles by a range of panels, over a range of K.
void multiply(std::span<const Tile> tiles, const Run* runs, const PackedMatrices& weights,
              Interval range, Interval k_range, const CacheBlock& block, const Operands& operands);

}  // namespace taper::cpu
