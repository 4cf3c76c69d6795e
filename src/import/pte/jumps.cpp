#include "import/pte/jumps.h"

#include <algorithm>
#include <utility>

#include "graph/control.h"
#include "graph/limits.h"

namespace taper {
namespace {

using pte::Instruction;
using pte::ValueId;

std::set<ValueId> slots_of(const std::vector<Target>& targets) {
  std::set<ValueId> slots;
  for (const Target& target : targets) slots.insert(target.slot);
  return slots;
}

Value all_true(Value x) {
  x = cast(x, DType::Bool);
  return element_count(x.shape()) == 1 ? x : reduce(prim::Reduce::Min, flatten(x, 0, -1), {0});
}

[[noreturn]] void refuse_jump() {
  unsupported(
      "a jump is not part of a branch or a loop, as cond, map, scan and while_loop write them");
}

}  // namespace

Flow::Flow(const pte::Plan& plan, Builder& builder, Slots& slots, Calls& calls)
    : plan_(plan), builder_(builder), slots_(slots), calls_(calls), control_(plan) {
  for (int64_t index = 0; const Instruction& instruction : plan.instructions) {
    for (const ValueId argument : instruction.arguments) first_mentions_.emplace(argument, index);
    ++index;
  }
}

void Flow::run(Interval instructions) {
  require_shallow(depth_++);
  for (int64_t index = instructions.begin; index < instructions.end;) {
    const Origins origins = calls_.origins_of(index);
    builder_.set_origins(origins);
    try {
      index = step(index, instructions.end);
    } catch (const VaryingSize&) {
      throw;
    } catch (const Error& error) {
      throw located(error, origins);
    }
  }
  --depth_;
}

int64_t Flow::step(int64_t index, int64_t end) {
  if (const std::optional<pte::Construct> construct = control_.at({index, end})) {
    construct->kind == pte::Construct::Branch ? read_branch(*construct) : read_loop(*construct);
    return construct->whole.end;
  }
  if (plan_.instructions[index].kind == Instruction::JumpIfFalse) refuse_jump();
  calls_.execute(index);
  return index + 1;
}

void Flow::read_branch(const pte::Construct& construct) {
  const Interval if_true = construct.body;
  const Interval if_false = construct.otherwise;
  // What only one side writes outlives the branch only if it had a value before.
  const std::set<ValueId> first = slots_of(targets_in(if_true));
  const std::set<ValueId> second = slots_of(targets_in(if_false));
  std::vector<Target> merged = targets_in({if_true.begin, if_false.end});
  std::erase_if(merged, [&](const Target& target) {
    return !has_value(target) && !(first.contains(target.slot) && second.contains(target.slot));
  });
  const size_t before = slots_.mark();
  const auto side = [&](Interval instructions) {
    return [&, instructions] {
      run(instructions);
      Values results = read(merged);
      slots_.restore(before);
      return results;
    };
  };

  write(merged, branch(all_true(condition_of(construct)), side(if_true), side(if_false)));
}

void Flow::read_loop(const pte::Construct& construct) {
  const bool is_while = construct.kind == pte::Construct::While;
  const Interval body = construct.body;
  allocate_rows(body);

  std::vector<Target> carried = targets_in(body);
  std::erase_if(carried, [&](const Target& target) {
    return target.kind == Target::Number
               ? !is_read_first(target.slot, {construct.whole.begin, body.end})
               : !has_value(target);
  });
  const auto goes_on = [&] {
    const Value flag = cast(condition_of(construct), DType::Bool);
    return is_while ? flag : ~flag;
  };
  const size_t before = slots_.mark();
  const Value starts = is_while ? goes_on() : cast(integer(builder_, 1), DType::Bool);
  const auto step = [&](const Values& now) {
    write(carried, now);
    run(body);
    Iteration next{goes_on(), read(carried)};
    slots_.restore(before);
    return next;
  };
  // What the compiler left of loops over constants was too long to fold.
  write(carried, loop({starts, read(carried)}, step, /*may_fold=*/false));
}

/// ExecuTorch's map and scan grow their outputs by a row on each pass, until the counter equals the
/// length. A trial pass shows the rows' types.
void Flow::allocate_rows(Interval body) {
  const auto is_unplaced = [&](const Target& target) {
    return target.kind == Target::Row && !has_value(target);
  };
  if (std::ranges::none_of(targets_in(body), is_unplaced)) return;
  const Instruction& test = plan_.instructions[body.end - 1];
  if (test.kind != Instruction::Kernel || test.arguments.size() != 3 ||
      plan_.operators[test.target] != "executorch_prim::eq.Scalar")
    refuse_jump();
  const Size length = unpack(builder_, slots_.read(test.arguments[1]), aten::As<Size>{});

  auto outer = std::exchange(calls_.unplaced_rows, {});
  const size_t before = slots_.mark();
  builder_.trace({}, [&](const Values& /*none*/) {
    run(body);
    slots_.restore(before);
    return Values();
  });
  for (auto& [slot, type] : std::exchange(calls_.unplaced_rows, std::move(outer))) {
    type.shape.insert(type.shape.begin(), length);
    slots_.write(slot, expand(cast(integer(builder_, 0), type.dtype), type.shape));
  }
}

Value Flow::condition_of(const pte::Construct& construct) const {
  return slots_.read_tensor(plan_.instructions[construct.test].arguments[0]);
}

std::vector<Target> Flow::targets_in(Interval instructions) const {
  std::vector<Target> targets;
  std::set<ValueId> seen;
  for (int64_t index = instructions.begin; index < instructions.end; ++index) {
    for (const Target& target : calls_.targets_of(plan_.instructions[index])) {
      if (seen.insert(target.slot).second) targets.push_back(target);
    }
  }
  return targets;
}

int64_t Flow::first_mention(ValueId slot) const {
  const auto found = first_mentions_.find(slot);
  return found == first_mentions_.end() ? 0 : found->second;
}

bool Flow::has_value(const Target& target) const {
  return slots_.is_written(target.slot) ||
         (target.kind == Target::InPlace &&
          is_read_first(target.slot,
                        {first_mention(target.slot), std::ssize(plan_.instructions)}) &&
          slots_.is_address_written(target.slot));
}

bool Flow::is_read_first(ValueId slot, Interval instructions) const {
  for (int64_t index = instructions.begin; index < instructions.end; ++index) {
    const Instruction& instruction = plan_.instructions[index];
    int64_t mentions = 0;
    for (const ValueId argument : instruction.arguments) {
      const auto* list = std::get_if<pte::IntList>(&plan_.values[argument]);
      mentions += list != nullptr ? std::ranges::count(list->items, slot) : argument == slot;
    }
    if (mentions == 0) continue;
    const std::vector<Target> targets = calls_.targets_of(instruction);
    const auto target = std::ranges::find(targets, slot, &Target::slot);
    if (target == targets.end()) return true;
    if (target->kind == Target::Number) return mentions > 1;
    return target->kind == Target::InPlace && !pte::overwrites(plan_, instruction);
  }
  return false;
}

Values Flow::read(const std::vector<Target>& targets) const {
  Values values;
  values.reserve(targets.size());
  for (const Target& target : targets) values.push_back(slots_.read_tensor(target.slot));
  return values;
}

void Flow::write(const std::vector<Target>& targets, std::span<const Value> values) {
  for (size_t k = 0; k < targets.size(); ++k) {
    if (targets[k].kind == Target::Number) {
      slots_.write_number(targets[k].slot, aten::number_in(values[k]));
    } else if (targets[k].kind == Target::InPlace) {
      slots_.update(targets[k].slot, values[k]);
    } else {
      slots_.write(targets[k].slot, values[k]);
    }
  }
}

}  // namespace taper
