#pragma once

#include "engines/cpu/kernels/attention.h"
#include "engines/cpu/kernels/int16.h"

namespace taper::cpu {

/// `attend_block` with both of its products on `kInt16Kernel`, in one thread's scratch memory.
///
/// Each key has a scale of its own, and each value's norm goes into its weights, so a masked one
/// costs the others no accuracy.
class Int16Attender {
 public:
  struct Sizes {
    int64_t head_dim;
    int64_t value_dim;
    int64_t block_keys;  ///< At most.
    int64_t width;       ///< Of the widest panel.
    int64_t panels;
  };

  static int64_t scratch_floats(const Sizes& sizes) { return Int16Attender(sizes).end_; }
  Int16Attender(const Sizes& sizes, float* scratch);

  // These return false if a number is too large for int16's scales, or is not finite.
  bool round_queries(int64_t index, const QueryPanel& panel, int64_t width, float scale);
  bool round_block(const KeyBlock& block);
  /// The block is the last one that was rounded, or its first keys.
  void attend(int64_t index, const QueryPanel& panel, int64_t width, const KeyBlock& block);

 private:
  explicit Int16Attender(const Sizes& sizes);
  /// Returns an offset in the scratch memory.
  int64_t reserve(int64_t floats);
  float* queries_of(int64_t panel) const;

  Sizes sizes_;
  WeightFormat key_format_;
  WeightFormat value_format_;
  float* scratch_ = nullptr;
  int64_t end_ = 0;
  int64_t ones_;
  int64_t norms_;
  int64_t inverse_norms_;
  int64_t queries_;
  int64_t keys_;
  int64_t transposed_values_;
  int64_t values_;
  int64_t weights_;
};

}  // namespace taper::cpu
