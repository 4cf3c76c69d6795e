#pragma once

#include <cstddef>
#include <cstdint>

#include "base/memory.h"

namespace taper::flat {

/// Any number of tables may point at one vector, so a small file could unfold into a vast one.
/// While this lives, the readers in flat.h throw once this thread has copied far more than `file`.
class Allowance {
 public:
  explicit Allowance(const Bytes& file);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  static void spend(size_t bytes);

 private:
  int64_t bytes_left_;
};

}  // namespace taper::flat
