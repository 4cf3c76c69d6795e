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

[[noreturn]] void refuse_uncertain_write(const std::string& written, const std::string& other) {
  throw Error(ErrorKind::Unsupported,
              fmt::format("'{}' is changed in place, and may be the same tensor as '{}', since a "
                          "branch or a loop returns one of its arguments",
                          written, other),
              "", "have the body return a clone");
}

}  // namespace

Alias MemoryModel::allocate(std::string name, Value value, std::optional<Dims> order) {
  storages_.push_back({.name = std::move(name), .value = value, .order = std::move(order)});
  return {storages_.size() - 1};
}

Alias MemoryModel::stand_in(size_t storage, Value value) {
  Alias whole = allocate(storages_[storage].name, value, storages_[storage].order);
  pin(whole);
  return whole;
}

Alias MemoryModel::rebased(const Alias& tensor, size_t storage) {
  std::vector<const ViewStep*> steps;
  for (const ViewStep* step = tensor.last_view.get(); step != nullptr; step = step->before.get())
    steps.push_back(step);
  Alias alias{storage};
  for (; !steps.empty(); steps.pop_back())
    alias.last_view = std::make_shared<ViewStep>(ViewStep{steps.back()->view, alias.last_view});
  return alias;
}

void MemoryModel::may_be(const Alias& result, const Alias& operand) {
  const std::set<size_t> homes = homes_of(operand.storage, false);
  storages_[result.storage].candidates.insert(homes.begin(), homes.end());
  uncertain_.insert(homes.begin(), homes.end());
  uncertain_.insert(result.storage);
}

std::set<size_t> MemoryModel::homes_of(size_t index, bool at_size_one) const {
  std::set<size_t> homes;
  while (true) {
    const Storage& storage = storages_[index];
    homes.insert(index);
    homes.insert(storage.candidates.begin(), storage.candidates.end());
    if (!storage.source && !(at_size_one && storage.link)) return homes;
    index = storage.source ? storage.source->first : storage.link->original.storage;
  }
}

bool MemoryModel::may_share(const Alias& a, const Alias& b, bool at_size_one) const {
  const std::set<size_t> homes = homes_of(a.storage, at_size_one);
  return std::ranges::any_of(homes_of(b.storage, at_size_one),
                             [&](size_t home) { return homes.contains(home); });
}

void MemoryModel::outdate_candidates(size_t index) {
  if (!uncertain_.contains(index)) return;
  const Storage& written = storages_[index];
  for (const size_t each : uncertain_) {
    Storage& other = storages_[each];
    // Copying one onto the other, as in `cache.copy_(cond(...))`, leaves both right either way.
    if (other.value == written.value || other.source || !may_share({index}, {each})) continue;
    if (other.is_pinned) refuse_uncertain_write(written.name, other.name);
    other.outdated_by = index;
  }
}

Alias MemoryModel::view_of(const Alias& base, Value view) {
  std::vector<Primitive> steps;
  const Value source = read(base);
  for (Value step = view; step != source; step = step.operand(0)) {
    if (!step.node().op.is_view()) {
      pin(base);
      storages_.push_back({.name = name_of(base),
                           .value = view,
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
  for (const Storage* copy = &storage;; copy = &storages_[copy->source->first]) {
    if (copy->outdated_by) refuse_uncertain_write(storages_[*copy->outdated_by].name, copy->name);
    if (!copy->source) return;
    if (storages_[copy->source->first].writes == copy->source->second) continue;
    throw Error(ErrorKind::Unsupported,
                fmt::format("it reads an overlapping or retyped view of '{}', which has since been "
                            "changed in place",
                            copy->name),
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
    throw Error(ErrorKind::Unsupported,
                fmt::format("it addresses the memory of '{}', which has gaps", name_of(tensor)), "",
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
    throw Error(
        ErrorKind::Unsupported,
        fmt::format("it writes through an overlapping or retyped view of '{}'", storage.name), "",
        "use the operator's functional form");
  }
  const TensorType& type = value_after(tensor.last_view.get(), storage).node().type;
  if (value.dtype() != type.dtype || value.rank() != type.rank() ||
      !std::ranges::equal(value.shape(), type.shape, std::not_fn(never_equal))) {
    unsupported("it changes '{}' from {} to {} in place", storage.name, to_string(type),
                to_string(value.node().type));
  }
  for (const ViewStep* step = tensor.last_view.get(); step != nullptr; step = step->before.get()) {
    if (step->view.is<prim::Expand>())
      unsupported("it writes through an expanded view of '{}'", storage.name);
  }
  storage.value = storage_with(tensor, value);
  ++storage.writes;
  ++writes_;
  write_back(tensor.storage);
  outdate_candidates(tensor.storage);
}

}  // namespace taper::pt2
