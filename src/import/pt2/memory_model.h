#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/ops.h"
#include "import/pt2/aliasing.h"

namespace taper::pt2 {

/// One view in a chain.
struct ViewStep {
  Primitive view;
  std::shared_ptr<const ViewStep> before;
  /// The view's value when last read, with the number of writes to its storage until then.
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
  /// When a copy is a view in PyTorch. Each is asked only once there is a write, which in most
  /// models is never.
  struct Aliasing {
    std::function<Condition()> is_view;
    /// Where that holds but the graph cannot show it for sure. A call fails there if it reads what
    /// a write to the other side would have changed.
    std::function<Condition()> is_doubtful;
  };
  /// Notes that `copy`, which was just allocated, is at some sizes a view of `original`. A write to
  /// either then reaches the other at those sizes.
  void link(const Alias& copy, const Alias& original, Aliasing aliasing);
  /// For a tensor that others own. A call in which a write would reach it through a link fails.
  void pin(const Alias& tensor) { storages_[tensor.storage].is_pinned = true; }
  /// The elements of the tensor's whole storage, as they lie in PyTorch's memory.
  Value read_storage(const Alias& tensor);

  Value read(const Alias& tensor);
  /// The value must have the tensor's type.
  void write(const Alias& tensor, Value value);
  bool is_written(const Alias& tensor) const { return storages_[tensor.storage].writes > 0; }
  bool is_read(const Alias& tensor) const { return storages_[tensor.storage].is_read; }

 private:
  struct Link {
    Alias original;
    Aliasing aliasing;
    int64_t version;  ///< Of the original, when the two last agreed.
  };

  struct Storage {
    Value value;
    std::optional<Dims> order = {};
    int64_t writes = 0;
    /// For a copy that stands for a view: the storage that it came from, and its `writes` then.
    std::optional<std::pair<size_t, int64_t>> source = {};
    std::optional<Link> link = {};
    /// The model's `writes_` when `catch_up` last saw it.
    int64_t caught_up = 0;
    /// The sizes at which its value is in doubt, and reading it fails the call.
    Values doubts = {};
    bool is_pinned = false;
    bool is_read = false;
  };

  void require_current(const Storage& storage) const;
  static Value value_after(const ViewStep* step, const Storage& storage);
  /// What the tensor's storage becomes when the tensor is given this value.
  Value storage_with(const Alias& tensor, Value value) const;
  /// A version grows with each write to the memory that the tensor has in PyTorch.
  int64_t version_of(const Alias& tensor) const;
  /// Brings down the writes that were made to the storage's originals.
  void catch_up(size_t index);
  /// Takes a write up to the storage's originals.
  void write_back(size_t index);

  std::vector<Storage> storages_;
  int64_t writes_ = 0;
};

}  // namespace taper::pt2
