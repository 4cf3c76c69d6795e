#include "emit/states.h"

#include <map>

namespace taper::emit {
namespace {

using pte::ValueId;

void fill_with_zeros(ValueId slot, const Dims& shape, PlanWriter& out) {
  std::vector<ValueId> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(out.add_integer(size));
  out.call("aten::zeros.out", {out.add_list(sizes), slot, slot}, {});
}

}  // namespace

std::vector<ValueId> add_states(const std::vector<State>& states, const DataPool& data,
                                PlanWriter& out) {
  std::vector<ValueId> slots;
  std::map<std::string, ValueId> own;
  bool needs_fill = false;
  for (const State& state : states) {
    const pte::TensorValue& tensor = data.states().at(state.name);
    slots.push_back(own[state.name] = out.add_state(tensor));
    needs_fill |= tensor.data == 0;
  }
  if (!needs_fill) return slots;

  const ValueId flag = out.add_state(data.unfilled_flag());
  out.method().source.values[MethodSource::kOutsideDelegates][flag].name = "is_first_call";
  const int64_t skip = out.jump_unless(flag, {});
  for (const auto& [name, tensor] : data.states()) {
    // Methods that share states share the flag too, so whichever runs first fills them all.
    if (tensor.data != 0 || !(own.contains(name) || tensor.allocation)) continue;
    fill_with_zeros(own.contains(name) ? own[name] : out.add_state(tensor), tensor.sizes, out);
  }
  fill_with_zeros(flag, data.unfilled_flag().sizes, out);
  // This jump to the next instruction makes it a branch that every release of taper can import.
  const int64_t leave = out.jump({});
  out.land(skip);
  out.land(leave);
  out.method().source.prologue_length = out.now();
  return slots;
}

}  // namespace taper::emit
