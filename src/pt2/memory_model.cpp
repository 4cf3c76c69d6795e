#include "pt2/memory_model.h"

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

Alias MemoryModel::allocate(Value value) {
  storages_.push_back({value});
  return {storages_.size() - 1};
}

Alias MemoryModel::view_of(const Alias& base, Value view) const {
  std::vector<Primitive> steps;
  for (const Value source = read(base); view != source; view = view.operand(0)) {
    require(view.node().op.is_view(), "its result is not a view of its argument");
    steps.push_back(view.node().op);
  }
  Alias alias = base;
  alias.views.insert(alias.views.end(), steps.rbegin(), steps.rend());
  return alias;
}

Value MemoryModel::read(const Alias& tensor) const {
  const Storage& storage = storages_[tensor.storage];
  storage.is_read = true;
  Value value = storage.value;
  for (const Primitive& view : tensor.views) value = value.builder().add(view, {value});
  return value;
}

void MemoryModel::write(const Alias& tensor, Value value) {
  Storage& storage = storages_[tensor.storage];
  std::vector<Value> before = {storage.value};
  for (const Primitive& view : tensor.views)
    before.push_back(value.builder().add(view, {before.back()}));
  if (value.node().type != before.back().node().type) {
    unsupported("it changes a tensor from {} to {} in place", to_string(before.back().node().type),
                to_string(value.node().type));
  }
  for (size_t k = tensor.views.size(); k-- > 0;)
    value = write_through(tensor.views[k], before[k], value);
  storage.value = value;
  storage.is_written = true;
}

}  // namespace taper::pt2
