#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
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
  /// `order` is how PyTorch nests the axes in memory, if it lays them out without gaps. Errors call
  /// the storage by its name.
  Alias allocate(std::string name, Value value, std::optional<Dims> order = {});
  const std::string& name_of(const Alias& tensor) const { return storages_[tensor.storage].name; }
  void rename(const Alias& tensor, std::string name) {
    storages_[tensor.storage].name = std::move(name);
  }
  /// A pinned storage that stands for another inside the body of a branch or a loop.
  Alias stand_in(size_t storage, Value value);
  /// The tensor's views, of another storage.
  static Alias rebased(const Alias& tensor, size_t storage);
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
  /// Notes that `result`, which was just allocated, is on some paths through a branch or a loop
  /// `operand` itself. After a write to one of them, reading the other is refused.
  void may_be(const Alias& result, const Alias& operand);
  /// Whether the tensors may lie in one storage in PyTorch. `at_size_one` counts links too.
  bool may_share(const Alias& a, const Alias& b, bool at_size_one = false) const;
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
    std::string name;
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
    /// The storages that `may_be` says it may be.
    std::set<size_t> candidates = {};
    /// A storage that may be the same, and has been written.
    std::optional<size_t> outdated_by = {};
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
  /// The storages, itself among them, in which PyTorch may keep this one's elements.
  std::set<size_t> homes_of(size_t index, bool at_size_one) const;
  /// After a write, marks the storages that may be the same as this one.
  void outdate_candidates(size_t index);

  std::vector<Storage> storages_;
  /// The storages that have candidates or are one.
  std::set<size_t> uncertain_;
  int64_t writes_ = 0;
};

}  // namespace taper::pt2
