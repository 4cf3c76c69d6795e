#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "graph/ops.h"

namespace taper::pt2 {

/// One view in a chain.
struct ViewStep {
  Primitive view;
  std::shared_ptr<const ViewStep> before;
  /// Its value when last read, with the number of writes to its storage until then.
  mutable std::optional<std::pair<Value, int64_t>> known = {};
};

/// A PyTorch tensor: some storage, seen through a chain of views.
struct Alias {
  size_t storage = 0;
  std::shared_ptr<const ViewStep> last_view = {};
};

/// Turns mutation into values. Each storage has a current value. Reading a tensor applies its views
/// to that, and writing undoes them one by one to give the storage its next value.
class MemoryModel {
 public:
  /// `order` is how PyTorch nests the axes in memory, if it lays them out without gaps.
  Alias allocate(Value value, std::optional<Dims> order = {});
  /// The tensor that `view` is, given that it was built from `read(base)`. Unless view primitives
  /// alone did that, it is a copy, and a write that would show the difference is refused.
  Alias view_of(const Alias& base, Value view);
  /// The elements of the tensor's whole storage, as they lie in PyTorch's memory.
  Value read_storage(const Alias& tensor) const;

  Value read(const Alias& tensor) const;
  /// The value must have the tensor's type.
  void write(const Alias& tensor, Value value);
  bool is_written(const Alias& tensor) const { return storages_[tensor.storage].writes > 0; }
  bool is_read(const Alias& tensor) const { return storages_[tensor.storage].is_read; }

 private:
  struct Storage {
    Value value;
    std::optional<Dims> order = {};
    int64_t writes = 0;
    /// For a copy that stands for a view: the storage that it came from, and its `writes` then.
    std::optional<std::pair<size_t, int64_t>> source = {};
    mutable bool is_read = false;
  };

  void require_current(const Storage& storage) const;
  static Value value_after(const ViewStep* step, const Storage& storage);

  std::vector<Storage> storages_;
};

}  // namespace taper::pt2
