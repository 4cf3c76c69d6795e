#pragma once

#include <array>
#include <cstdint>

#include "base/integers.h"
#include "base/loop_nest.h"

namespace taper {

/// A copy of a matrix. Shapes and strides count elements, and have the rows first.
struct BlockCopy {
  void* to;
  std::array<int64_t, 2> to_strides;
  const void* from;
  std::array<int64_t, 2> from_strides;
  std::array<int64_t, 2> shape;
  int64_t element_size;
};

void copy_block(const BlockCopy& copy);

/// A copy between two layouts of one shape. It is planned once, runs without allocating, and is
/// cut into pieces that threads can share.
class StridedCopy {
 public:
  StridedCopy(const Layout& to, const Layout& from, int64_t element_size);

  int64_t pieces() const { return nest_.planes() * row_blocks_ * column_blocks_; }
  /// The pointers are those that the layouts' offsets count from.
  void run(void* to, const void* from, Interval pieces,
           void (*copy)(const BlockCopy&) = copy_block) const;
  void run(void* to, const void* from) const { run(to, from, {0, pieces()}); }

 private:
  LoopNest nest_;
  int64_t element_size_;
  int64_t block_rows_ = 1;
  int64_t block_columns_ = 1;
  int64_t row_blocks_ = 0;
  int64_t column_blocks_ = 0;
};

}  // namespace taper
