#include "formats/pte_control.h"

#include <algorithm>

namespace taper::pte {

ControlFlow::ControlFlow(const Plan& plan) : plan_(plan) {
  for (int64_t index = 0; const auto& [kind, target, arguments] : plan.instructions) {
    if (kind == Instruction::JumpIfFalse) {
      if (target <= index) backward_jumps_.emplace(target, index);
    } else if (kind == Instruction::Delegate) {
      may_change_.insert(arguments.begin(), arguments.end());
    } else if (!arguments.empty()) {
      may_change_.insert(arguments.back());
    }
    ++index;
  }
}

std::optional<Construct> ControlFlow::at(Interval instructions) const {
  const std::optional<Construct> loop = loop_at(instructions);
  return loop ? loop : branch_at(instructions);
}

bool ControlFlow::is_goto(int64_t index) const {
  const Instruction& jump = plan_.instructions[index];
  if (jump.kind != Instruction::JumpIfFalse) return false;
  const bool* literal = std::get_if<bool>(&plan_.values[jump.arguments[0]]);
  return literal != nullptr && !*literal && !may_change_.contains(jump.arguments[0]);
}

std::optional<Construct> ControlFlow::loop_at(Interval instructions) const {
  const int64_t first = instructions.begin;
  int64_t last = -1;
  for (auto [jump, end] = backward_jumps_.equal_range(first); jump != end; ++jump) {
    if (jump->second < instructions.end) last = std::max(last, jump->second);
  }
  if (last < 0) return std::nullopt;
  if (!is_goto(last)) return {{Construct::Repeat, {first, last + 1}, last, {first, last}}};
  const Instruction& top = plan_.instructions[first];
  if (top.kind != Instruction::JumpIfFalse || top.target != last + 1) return std::nullopt;
  return {{Construct::While, {first, last + 1}, first, {first + 1, last}}};
}

std::optional<Construct> ControlFlow::branch_at(Interval instructions) const {
  const auto [first, end] = instructions;
  const Instruction& jump = plan_.instructions[first];
  if (jump.kind != Instruction::JumpIfFalse || jump.target <= first + 1 || jump.target > end ||
      !is_goto(jump.target - 1))
    return std::nullopt;
  const Interval otherwise{jump.target, plan_.instructions[jump.target - 1].target};
  if (otherwise.size() < 0 || otherwise.end > end) return std::nullopt;
  return {
      {Construct::Branch, {first, otherwise.end}, first, {first + 1, jump.target - 1}, otherwise}};
}

}  // namespace taper::pte
