#include "pt2/memory_model.h"

#include <algorithm>
#include <functional>
#include "base/check.h"
#include "base/layout.h"

namespace taper::pt2 {
namespace {

/// What `base` becomes when its view is given the value `changed`.
Value write_through(const Primitive& view, Value base, Value changed) {
  if (view.is<prim::Reshape>()) return reshape(changed, base.shape());
  if (const auto* permutation = view.as<prim::Permute>())
    return permute(changed, inverse_permutation(permutation->order));
  const auto* part = view.as<prim::Slice>();
  if (part == nullptr) unsupported("it writes through an expanded view");
  return base.builder().add(prim::Update{part->axis, part->start, part->step}, {base, changed});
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
      storages_.push_back(
          {.value = view, .source = {{base.storage, storages_[base.storage].writes}}});
      return {storages_.size() - 1};
    }
    steps.push_back(step.node().op);
  }
  Alias alias = base;
  for (; !steps.empty(); steps.pop_back())
    alias.last_view = std::make_shared<ViewStep>(ViewStep{steps.back(), alias.last_view});
  return alias;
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

Value MemoryModel::read_storage(const Alias& tensor) const {
  const std::optional<Dims>& order = storages_[tensor.storage].order;
  if (!order) {
    throw Error(ErrorKind::Unsupported, "it addresses the memory of a tensor that has gaps", "",
                "clone the tensor first");
  }
  return flatten(permute(read({tensor.storage}), *order), 0, -1);
}

Value MemoryModel::read(const Alias& tensor) const {
  const Storage& storage = storages_[tensor.storage];
  require_current(storage);
  storage.is_read = true;
  return value_after(tensor.last_view.get(), storage);
}

void MemoryModel::write(const Alias& tensor, Value value) {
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
  value = reshape(value, type.shape);
  for (const ViewStep* step = tensor.last_view.get(); step != nullptr; step = step->before.get())
    value = write_through(step->view, value_after(step->before.get(), storage), value);
  storage.value = value;
  ++storage.writes;
}

}  // namespace taper::pt2
