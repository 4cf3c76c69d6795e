#include "import/pte/states.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/layout.h"

namespace taper {
namespace {

using pte::Allocation;
using pte::ValueId;

class StateFinder {
 public:
  StateFinder(const pte::Plan& plan, bool has_siblings) : plan_(plan), has_siblings_(has_siblings) {
    for (const ValueId id : plan.inputs) {
      if (const std::optional<Allocation> place = place_of(id)) written_.insert(*place);
    }
  }

  void visit(const pte::Instruction& instruction, const Calls& calls) {
    const std::vector<Target> targets = calls.targets_of(instruction);
    std::set<std::optional<Allocation>> targeted;
    for (const Target& target : targets) targeted.insert(place_of(target.slot));
    for (const ValueId argument : instruction.arguments) {
      const auto* list = std::get_if<pte::TensorList>(&plan_.values[argument]);
      for (const ValueId id : list != nullptr ? list->items : Dims{argument}) {
        if (!targeted.contains(place_of(id))) note_read(id);
      }
    }
    for (const Target& target : targets) {
      const std::optional<Allocation> place = place_of(target.slot);
      if (!place || !written_.insert(*place).second) continue;
      const bool is_update = target.kind == Target::InPlace && !calls.overwrites(instruction);
      if (is_update || read_.contains(*place) || is_marked(target.slot, *place))
        found_.insert_or_assign(*place, target.slot);
    }
  }

  std::map<ValueId, std::string> finish() {
    for (const ValueId id : plan_.outputs) note_read(id);
    // Of the views at an address, the first with a name is the buffer itself.
    for (ValueId id = std::ssize(plan_.values) - 1; id >= 0; --id) {
      const std::optional<Allocation> place = place_of(id);
      if (place && !tensor(id).name.empty() && (found_.contains(*place) || read_.contains(*place)))
        found_.insert_or_assign(*place, id);
    }
    std::map<ValueId, std::string> states;
    for (const auto& [place, id] : found_) {
      states[id] =
          !tensor(id).name.empty()
              ? tensor(id).name
              : fmt::format("{}@{}", is_shared(place) ? "shared" : plan_.name, place.offset);
    }
    return states;
  }

 private:
  const pte::TensorValue& tensor(ValueId id) const {
    return std::get<pte::TensorValue>(plan_.values[id]);
  }

  std::optional<Allocation> place_of(ValueId id) const {
    const auto* found = id < 0 ? nullptr : std::get_if<pte::TensorValue>(&plan_.values[id]);
    return found != nullptr && product(found->sizes) > 0 ? found->allocation : std::nullopt;
  }

  bool is_shared(const Allocation& place) const {
    return has_siblings_ && place.arena == pte::kSharedArena;
  }

  bool is_marked(ValueId id, const Allocation& place) const {
    return tensor(id).data != 0 || !tensor(id).name.empty() || is_shared(place);
  }

  void note_read(ValueId id) {
    const std::optional<Allocation> place = place_of(id);
    if (!place || written_.contains(*place)) return;
    read_.insert(*place);
    if (is_marked(id, *place)) found_.emplace(*place, id);
  }

  const pte::Plan& plan_;
  bool has_siblings_;
  std::set<Allocation> read_;  ///< Before any write.
  std::set<Allocation> written_;
  std::map<Allocation, ValueId> found_;
};

}  // namespace

std::map<ValueId, std::string> find_states(const pte::Plan& plan, Interval instructions,
                                           const Calls& calls, bool has_siblings) {
  StateFinder finder(plan, has_siblings);
  for (int64_t k = instructions.begin; k < instructions.end; ++k)
    finder.visit(plan.instructions[k], calls);
  return finder.finish();
}

}  // namespace taper
