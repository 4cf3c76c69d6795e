#include "import/pt2/held_tensors.h"

#include <algorithm>

#include "base/check.h"
#include "formats/zeros.h"

namespace taper::pt2 {
namespace {

/// Names one view of one storage. Tied weights have the same key.
std::string key_of(const StoredTensor& stored) {
  const Layout& layout = stored.layout;
  return fmt::format("{} {} {} {} {}", stored.storage, to_string(stored.tensor.dtype()),
                     to_string(layout.shape), to_string(layout.strides), layout.offset);
}

int64_t first_byte(const StoredTensor& stored) {
  return stored.layout.offset * element_size(stored.tensor.dtype());
}

int64_t end_byte(const StoredTensor& stored) {
  const Layout& layout = stored.layout;
  const int64_t count = layout.element_count() == 0 ? 0 : extent(layout.shape, layout.strides);
  return first_byte(stored) + (count * element_size(stored.tensor.dtype()));
}

bool has_no_gaps(const Layout& layout) { return layout.is_dense(layout.order()); }

}  // namespace

HeldTensors::HeldTensors(const StoredTensors& tensors, const std::set<std::string>& mutated,
                         Builder& builder, MemoryModel& memory, Operators& operators)
    : tensors_(tensors),
      mutated_(mutated),
      builder_(builder),
      memory_(memory),
      operators_(operators) {
  find_families();
}

void HeldTensors::find_families() {
  std::vector<const Stored*> sorted;
  sorted.reserve(tensors_.size());
  for (const Stored& each : tensors_) sorted.push_back(&each);
  // A member that spans its family comes first, and of those one that has no gaps.
  std::ranges::stable_sort(sorted, {}, [](const Stored* each) {
    const StoredTensor& stored = each->second;
    return std::tuple(std::string_view(stored.storage), first_byte(stored), -end_byte(stored),
                      !has_no_gaps(stored.layout));
  });
  const Stored* first = nullptr;
  int64_t end = 0;
  for (const Stored* each : sorted) {
    const StoredTensor& stored = each->second;
    const bool is_empty = stored.layout.element_count() == 0;
    const bool overlaps =
        first != nullptr && first->second.storage == stored.storage && first_byte(stored) < end;
    if (!is_empty) {
      if (!overlaps) first = each;
      end = std::max(overlaps ? end : 0, end_byte(stored));
    }
    const std::string_view family = is_empty ? each->first : first->first;
    families_[family].members.push_back(each);
    family_names_.emplace(each->first, family);
  }
}

Alias HeldTensors::hold(const std::string& name, bool is_buffer) {
  const StoredTensor& stored = tensors_.at(name);
  const std::string_view family_name = family_names_.at(name);
  Family& family = families_.at(family_name);
  const bool is_state = is_buffer || mutated_.contains(std::string(family_name));
  const auto is_tied = [&](const Stored* other) { return key_of(other->second) == key_of(stored); };
  const auto has_dtype = [&](const Stored* other) {
    return other->second.tensor.dtype() == stored.tensor.dtype();
  };
  const bool is_view = is_state && !std::ranges::all_of(family.members, is_tied) &&
                       std::ranges::all_of(family.members, has_dtype);
  Alias alias = is_view ? hold_view(family, stored) : hold_whole(family, name, stored, is_state);
  by_name_.insert_or_assign(name, alias);
  return alias;
}

Alias HeldTensors::hold_whole(Family& family, const std::string& name, const StoredTensor& stored,
                              bool is_state) {
  const std::string key = fmt::format("{} {}", key_of(stored), is_state);
  const auto [known, is_new] = held_by_view_.try_emplace(key, held_.size());
  if (!is_new) return held_[known->second].alias;
  Value value = builder_.constant(stored.tensor, name);
  if (is_state) value = builder_.input(value.node().type);
  std::optional<Dims> order;
  if (stored.layout.offset == 0 && has_no_gaps(stored.layout)) order = stored.layout.order();
  Alias alias = memory_.allocate(name, value, std::move(order));
  memory_.pin(alias);
  family.held.push_back(held_.size());
  held_.push_back({alias, name, stored.tensor, is_state});
  if (is_state) states_.push_back(alias);
  return alias;
}

/// The state is the member that holds all the others, or else the whole storage.
Alias HeldTensors::hold_view(Family& family, const StoredTensor& stored) {
  const auto& [first_name, first] = *family.members[0];
  const auto is_inside = [end = end_byte(first)](const Stored* other) {
    return end_byte(other->second) <= end;
  };
  Alias whole;
  if (first.layout.offset == 0 && has_no_gaps(first.layout) &&
      std::ranges::all_of(family.members, is_inside)) {
    whole = hold_whole(family, first_name, first, true);
    if (key_of(stored) == key_of(first)) return whole;
  } else {
    const DType dtype = first.tensor.dtype();
    const Layout flat = Layout::contiguous({first.storage_bytes.size() / element_size(dtype)});
    StoredTensor storage = view_storage(first.storage, first.storage_bytes, dtype, false, flat);
    // Another family of this storage has a state of its own.
    storage.storage = first_name;
    whole = hold_whole(family, first_name + ".storage", storage, true);
  }
  return operators_.strided_view(memory_, whole, to_shape(stored.layout.shape),
                                 to_shape(stored.layout.strides), stored.layout.offset);
}

const Alias& HeldTensors::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  require(found != by_name_.end(), "'{}' is mutated, but is not an input of the graph", name);
  return found->second;
}

void HeldTensors::describe(Interface& interface) const {
  for (const Held& held : held_) {
    if (!held.is_state) continue;
    interface.states.push_back(
        {held.name, memory_.is_written(held.alias) ? broadcast_if_zeros(held.value) : held.value});
  }
  for (const auto& [name, family] : families_) {
    const auto is_read_as_constant = [&](size_t k) {
      return !held_[k].is_state && memory_.is_read(held_[k].alias);
    };
    if (std::ranges::none_of(family.held, is_read_as_constant)) continue;
    // Another method that changes the family does so under one of these names.
    for (const Stored* member : family.members) interface.constant_names.insert(member->first);
    if (family.members.size() > 1) interface.constant_names.insert(fmt::format("{}.storage", name));
  }
}

std::set<std::string> HeldTensors::mistaken_for_constants() const {
  std::set<std::string> names;
  for (const auto& [name, family] : families_) {
    const Held* written = nullptr;
    std::vector<const Held*> in_use;
    for (const size_t k : family.held) {
      const Held& held = held_[k];
      if (memory_.is_written(held.alias)) written = &held;
      if (memory_.is_written(held.alias) || memory_.is_read(held.alias)) in_use.push_back(&held);
    }
    if (written == nullptr) continue;
    const bool has_one_dtype = std::ranges::all_of(family.members, [&](const Stored* member) {
      return member->second.tensor.dtype() == written->value.dtype();
    });
    for (const Held* held : in_use) {
      if (!held->is_state) names.emplace(name);
      if (has_one_dtype || held == written) continue;
      unsupported("the model changes '{}', whose memory '{}' shares, and that has two dtypes",
                  written->name, held->name);
    }
  }
  return names;
}

}  // namespace taper::pt2
