#include "import/pt2/memory_model.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/check.h"
#include "base/layout.h"

namespace taper::pt2 {
namespace {

/// What `base` becomes when its view is given the value `changed`.
Value write_through(const Primitive& view, Value base, Value changed) {
  if (view.is<prim::Reshape>()) return reshape(changed, base.shape());
  if (const auto* permutation = view.as<prim::Permute>())
    return permute(changed, inverse_permutation(permutation->order));
  if (const auto* part = view.as<prim::Slice>())
    return base.builder().add(prim::Update{part->axis, part->start, part->step}, {base, changed});
  // This is right for an expansion to size 1. The padding keeps it well formed at size 0.
  for (int64_t axis = 0; axis < base.rank(); ++axis) {
    if (base.size(axis) != changed.size(axis))
      changed = slice(pad(changed, axis, 0, 1), axis, 0, base.size(axis));
  }
  return changed;
}

void refuse_calls(Value is_view) {
  check(~is_view,
        "at these sizes contiguous(), reshape() or to() may give a view in PyTorch, where export "
        "traced a copy, and a write in place would show the difference; clone() its result, and "
        "export again");
}

}  // namespace

Alias MemoryModel::allocate(Value value, std::optional<Dims> order) {
  storages_.push_back({value, std::move(order)});
  return {storages_.size() - 1};
}

Alias MemoryModel::view_of(const Alias& base, Value view) {
  std::vector<Primitive> steps;
  const Value source = read(base);
  for (Value step = view; step != source; step = step.operand(0)) {
    if (!step.node().op.is_view()) {
      pin(base);
      storages_.push_back({.value = view,
                           .source = {{base.storage, storages_[base.storage].writes}},
                           .is_pinned = true});
      return {storages_.size() - 1};
    }
    steps.push_back(step.node().op);
  }
  Alias alias = base;
  for (; !steps.empty(); steps.pop_back())
    alias.last_view = std::make_shared<ViewStep>(ViewStep{steps.back(), alias.last_view});
  return alias;
}

void MemoryModel::link(const Alias& copy, const Alias& original, Aliasing aliasing) {
  storages_[copy.storage].link = {original, std::move(aliasing), version_of(original)};
}

int64_t MemoryModel::version_of(const Alias& tensor) const {
  const Storage* storage = &storages_[tensor.storage];
  while (storage->source) storage = &storages_[storage->source->first];
  return storage->writes;
}

void MemoryModel::catch_up(size_t index) {
  std::vector<Storage*> copies;
  for (Storage* storage = &storages_[index]; storage->caught_up != writes_;) {
    storage->caught_up = writes_;
    if (storage->link) {
      copies.push_back(storage);
      storage = &storages_[storage->link->original.storage];
    } else if (storage->source) {
      storage = &storages_[storage->source->first];
    }
  }
  for (; !copies.empty(); copies.pop_back()) {
    Storage& copy = *copies.back();
    Link& link = copy.link.value();
    const int64_t version = version_of(link.original);
    if (std::exchange(link.version, version) == version) continue;
    const Condition is_view = link.aliasing.is_view();
    if (!is_view) continue;
    const Storage& original = storages_[link.original.storage];
    if (copy.is_pinned || original.source) {
      refuse_calls(*is_view);
      continue;
    }
    if (const Condition doubt = both(is_view, link.aliasing.is_doubtful())) refuse_calls(*doubt);
    for (const Value doubt : original.doubts) refuse_calls(doubt & *is_view);
    const Value seen = value_after(link.original.last_view.get(), original);
    copy.value = select(*is_view, reshape(seen, copy.value.shape()), copy.value);
    ++copy.writes;
  }
}

void MemoryModel::write_back(size_t index) {
  Condition reaches;
  Values doubts;
  for (Storage* copy = &storages_[index]; copy->link;) {
    Link& link = *copy->link;
    reaches = reaches ? both(reaches, link.aliasing.is_view()) : link.aliasing.is_view();
    if (!reaches) return;
    Storage& original = storages_[link.original.storage];
    if (original.is_pinned) return refuse_calls(*reaches);
    if (const Condition doubt = link.aliasing.is_doubtful()) doubts.push_back(*doubt);
    for (const Value doubt : doubts) original.doubts.push_back(doubt & *reaches);
    original.value = select(*reaches, storage_with(link.original, copy->value), original.value);
    link.version = ++original.writes;
    copy = &original;
  }
}

void MemoryModel::require_current(const Storage& storage) const {
  for (const Storage* copy = &storage; copy->source; copy = &storages_[copy->source->first]) {
    if (storages_[copy->source->first].writes == copy->source->second) continue;
    throw Error(
        ErrorKind::Unsupported,
        "it reads an overlapping or retyped view of a tensor that has since been changed in place",
        "", "take the view after the change");
  }
}

Value MemoryModel::value_after(const ViewStep* step, const Storage& storage) {
  std::vector<const ViewStep*> stale;
  for (; step != nullptr && (!step->known || step->known->second != storage.writes);
       step = step->before.get())
    stale.push_back(step);
  Value value = step != nullptr ? step->known->first : storage.value;
  for (; !stale.empty(); stale.pop_back()) {
    value = value.builder().add(stale.back()->view, {value});
    stale.back()->known = {value, storage.writes};
  }
  return value;
}

Value MemoryModel::read_storage(const Alias& tensor) {
  const std::optional<Dims>& order = storages_[tensor.storage].order;
  if (!order) {
    throw Error(ErrorKind::Unsupported, "it addresses the memory of a tensor that has gaps", "",
                "clone the tensor first");
  }
  return flatten(permute(read({tensor.storage}), *order), 0, -1);
}

Value MemoryModel::read(const Alias& tensor) {
  catch_up(tensor.storage);
  Storage& storage = storages_[tensor.storage];
  require_current(storage);
  std::ranges::for_each(storage.doubts, refuse_calls);
  storage.is_read = true;
  return value_after(tensor.last_view.get(), storage);
}

Value MemoryModel::storage_with(const Alias& tensor, Value value) const {
  const Storage& storage = storages_[tensor.storage];
  value = reshape(value, value_after(tensor.last_view.get(), storage).shape());
  for (const ViewStep* step = tensor.last_view.get(); step != nullptr; step = step->before.get())
    value = write_through(step->view, value_after(step->before.get(), storage), value);
  return value;
}

void MemoryModel::write(const Alias& tensor, Value value) {
  catch_up(tensor.storage);
  Storage& storage = storages_[tensor.storage];
  if (storage.source) {
    throw Error(ErrorKind::Unsupported, "it writes through an overlapping or retyped view", "",
                "use the operator's functional form");
  }
  const TensorType& type = value_after(tensor.last_view.get(), storage).node().type;
  if (value.dtype() != type.dtype || value.rank() != type.rank() ||
      !std::ranges::equal(value.shape(), type.shape, std::not_fn(never_equal))) {
    unsupported("it changes a tensor from {} to {} in place", to_string(type),
                to_string(value.node().type));
  }
  for (const ViewStep* step = tensor.last_view.get(); step != nullptr; step = step->before.get()) {
    if (step->view.is<prim::Expand>()) unsupported("it writes through an expanded view");
  }
  storage.value = storage_with(tensor, value);
  ++storage.writes;
  ++writes_;
  write_back(tensor.storage);
}

}  // namespace taper::pt2
