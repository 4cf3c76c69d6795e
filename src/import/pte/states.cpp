#include "import/pte/states.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "formats/pte_dataflow.h"

namespace taper {
namespace {

using pte::Allocation;
using pte::ValueId;

class StateFinder {
 public:
  StateFinder(const pte::Program& program, const pte::Plan& plan) : program_(program), plan_(plan) {
    for (const ValueId id : plan.inputs) {
      if (const std::optional<Allocation> place = pte::address_of(plan_, id))
        written_.insert(*place);
    }
  }

  void visit(const pte::Instruction& instruction, const Calls& calls) {
    const std::vector<Target> targets = calls.targets_of(instruction);
    std::set<std::optional<Allocation>> targeted;
    for (const Target& target : targets) targeted.insert(pte::address_of(plan_, target.slot));
    for (const ValueId argument : instruction.arguments) {
      for (const ValueId id : pte::members_of(plan_, argument)) {
        if (!targeted.contains(pte::address_of(plan_, id))) note_read(id);
      }
    }
    for (const Target& target : targets) {
      const std::optional<Allocation> place = pte::address_of(plan_, target.slot);
      if (!place || !written_.insert(*place).second) continue;
      const bool is_update = target.kind == Target::InPlace && !pte::overwrites(plan_, instruction);
      if (is_update || read_.contains(*place) || is_marked(target.slot))
        found_.insert_or_assign(*place, target.slot);
    }
  }

  std::map<ValueId, std::string> finish() {
    for (const ValueId id : plan_.outputs) note_read(id);
    // Of the views at an address, the first with a name is the buffer itself.
    for (ValueId id = std::ssize(plan_.values) - 1; id >= 0; --id) {
      const std::optional<Allocation> place = pte::address_of(plan_, id);
      if (place && !tensor(id).name.empty() && (found_.contains(*place) || read_.contains(*place)))
        found_.insert_or_assign(*place, id);
    }
    std::map<ValueId, std::string> states;
    for (const auto& [place, id] : found_) {
      states[id] =
          !tensor(id).name.empty()
              ? tensor(id).name
              : fmt::format("{}@{}", pte::is_shared(program_, place) ? "shared" : plan_.name,
                            place.offset);
    }
    return states;
  }

 private:
  const pte::TensorValue& tensor(ValueId id) const {
    return std::get<pte::TensorValue>(plan_.values[id]);
  }

  bool is_marked(ValueId id) const { return pte::is_marked_as_state(program_, tensor(id)); }

  void note_read(ValueId id) {
    const std::optional<Allocation> place = pte::address_of(plan_, id);
    if (!place || written_.contains(*place)) return;
    read_.insert(*place);
    if (is_marked(id)) found_.emplace(*place, id);
  }

  const pte::Program& program_;
  const pte::Plan& plan_;
  std::set<Allocation> read_;  ///< Before any write.
  std::set<Allocation> written_;
  std::map<Allocation, ValueId> found_;
};

}  // namespace

std::map<ValueId, std::string> find_states(const pte::Program& program, const pte::Plan& plan,
                                           Interval instructions, const Calls& calls) {
  StateFinder finder(program, plan);
  for (int64_t k = instructions.begin; k < instructions.end; ++k)
    finder.visit(plan.instructions[k], calls);
  return finder.finish();
}

}  // namespace taper
