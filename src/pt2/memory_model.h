#pragma once

#include <cstddef>
#include <vector>

#include "graph/ops.h"

namespace taper::pt2 {

/// A PyTorch tensor: some storage, seen through a chain of views.
struct Alias {
  size_t storage = 0;
  std::vector<Primitive> views = {};
};

/// Turns mutation into values. Each storage has a current value. Reading a tensor applies its views
/// to that, and writing undoes them one by one to give the storage its next value.
class MemoryModel {
 public:
  Alias allocate(Value value);
  /// The tensor that `view` is, given that it was built from `read(base)` by view primitives alone.
  Alias view_of(const Alias& base, Value view) const;

  Value read(const Alias& tensor) const;
  /// The value must have the tensor's type.
  void write(const Alias& tensor, Value value);
  bool is_written(const Alias& tensor) const { return storages_[tensor.storage].is_written; }
  bool is_read(const Alias& tensor) const { return storages_[tensor.storage].is_read; }

 private:
  struct Storage {
    Value value;
    bool is_written = false;
    mutable bool is_read = false;
  };

  std::vector<Storage> storages_;
};

}  // namespace taper::pt2
