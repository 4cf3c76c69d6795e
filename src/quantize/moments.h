// Sums over the rows that a layer multiplies by its weight.
#pragma once

#include "engines/engine.h"
#include "quantize/layers.h"

namespace taper {

/// The first and second moments of a layer's inputs.
struct Moments {
  /// All zeros. Products are kept only within blocks of at most `widest` neighboring columns, which
  /// bounds the memory and the time that each column takes.
  Moments(int64_t columns, int64_t widest);

  struct Block {
    int64_t first;
    int64_t width;
    std::vector<float> products;  ///< A square.
  };

  int64_t rows = 0;
  std::vector<double> sums;
  std::vector<Block> blocks;

  /// Of each column.
  std::vector<float> mean_squares() const;
};

/// Multiplies a batch of rows by itself, on the CPU engine.
class GramKernel {
 public:
  static constexpr int64_t kRows = 512;

  /// Adds to a block the products of `rows`, which is [kRows, block.width].
  void add(const float* rows, Moments::Block& block);

 private:
  std::unique_ptr<Engine> engine_;
  std::map<int64_t, std::unique_ptr<Executable>> by_width_;
  std::vector<float> result_;
};

class MomentCollector {
 public:
  explicit MomentCollector(int64_t columns);

  /// Whether all of a layer's output channels read the same rows, and it can be given those.
  static bool takes(const Layer& layer);
  /// About how much memory one holds.
  static int64_t footprint(int64_t columns);

  /// Takes the value of `layer.input()` in one call.
  void add(const Layer& layer, const Tensor& input, GramKernel& kernel);
  const Moments& finish(GramKernel& kernel);

 private:
  void add_windows(const prim::Convolution& op, const Tensor& images, GramKernel& kernel);
  void add_row(const float* row, GramKernel& kernel);
  void flush(GramKernel& kernel);

  Moments moments_;
  /// For each block, the rows that wait for a full batch.
  std::vector<std::vector<float>> batches_;
  int64_t waiting_ = 0;
};

}  // namespace taper
