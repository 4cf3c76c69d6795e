#include "import/pte/calls.h"

#include <algorithm>
#include <array>

#include "aten/numbers.h"
#include "aten/outcome.h"
#include "base/check.h"
#include "formats/pte_dataflow.h"
#include "import/pte/custom_calls.h"
#include "import/pte/operators.h"
#include "import/pte/stored_call.h"

namespace taper {
namespace {

using pte::Instruction;
using pte::ValueId;

/// "add" for "executorch_prim::add.Scalar", or "" if it is no such operator.
std::string_view python_name(std::string_view name) {
  constexpr std::string_view kPrefix = "executorch_prim::";
  if (!name.starts_with(kPrefix)) return "";
  name = name.substr(0, name.find('.')).substr(kPrefix.size());
  return aten::is_python_operator(name) ? name : "";
}

}  // namespace

Calls::Calls(const pte::Plan& plan, const MethodSource& source, Builder& builder, Slots& slots,
             Delegates& delegates)
    : plan_(plan), source_(source), builder_(builder), slots_(slots), delegates_(delegates) {
  for (const std::string& name : plan.operators) operators_.push_back(find_kernel_operator(name));
}

void Calls::require_all() const {
  aten::MissingOperators missing;
  for (int64_t k = 0; k < std::ssize(plan_.instructions); ++k) {
    const Instruction& call = plan_.instructions[k];
    if (call.kind == Instruction::Delegate) delegates_.list_missing(k, missing);
    if (call.kind != Instruction::Kernel) continue;
    const std::string& name = plan_.operators[call.target];
    require(!call.arguments.empty(), "{} has no arguments", name);
    if (!operators_[call.target] && python_name(name).empty() && name != pte::kCopyRowOperator &&
        !is_custom_kernel(name))
      missing.add(name, origins_of(k));
  }
  missing.throw_if_any();
}

Origins Calls::origins_of(int64_t index) const {
  const Instruction& instruction = plan_.instructions[index];
  std::string_view op = "a jump or move";
  if (instruction.kind == Instruction::Kernel) op = plan_.operators[instruction.target];
  if (instruction.kind == Instruction::Delegate) op = plan_.delegates[instruction.target].backend;
  return placed(index < std::ssize(source_.origins) ? source_.origins[index] : Origins(), op,
                index);
}

std::vector<Target> Calls::targets_of(const Instruction& instruction) const {
  const std::vector<ValueId>& arguments = instruction.arguments;
  const auto whole = [&](ValueId id) -> Target {
    return {pte::tensor_at(plan_, id) != nullptr ? Target::Out : Target::Number, id};
  };
  std::vector<Target> targets;
  if (instruction.kind == Instruction::Move) targets.push_back(whole(arguments[1]));
  if (instruction.kind == Instruction::Delegate) {
    for (const ValueId id : delegates_.outputs_of(instruction)) targets.push_back(whole(id));
  }
  if (instruction.kind != Instruction::Kernel) return targets;
  if (plan_.operators[instruction.target] == pte::kCopyRowOperator)
    return {{Target::Row, arguments[0]}};

  if (const std::optional<aten::Operator>& op = operators_[instruction.target]) {
    const std::vector<aten::Formal>& formals = op->signature().formals;
    require(arguments.size() >= formals.size(), "{} has too few arguments",
            plan_.operators[instruction.target]);
    for (size_t k = 0; k < formals.size(); ++k) {
      if (!formals[k].written) continue;
      const auto* list = std::get_if<pte::TensorList>(&plan_.values[arguments[k]]);
      for (const ValueId id : list != nullptr ? list->items : Dims{arguments[k]}) {
        slots_.declared(id);
        targets.push_back({formals[k].is_out() ? Target::Out : Target::InPlace, id});
      }
    }
    if (std::ranges::any_of(formals, &aten::Formal::written)) return targets;
  } else if (is_custom_kernel(plan_.operators[instruction.target])) {
    for (const ValueId id : pte::members_of(plan_, arguments.back())) targets.push_back(whole(id));
    return targets;
  }
  return {{Target::Number, arguments.back()}};
}

void Calls::execute(int64_t index) {
  const Instruction& instruction = plan_.instructions[index];
  const std::vector<ValueId>& slots = instruction.arguments;
  if (instruction.kind == Instruction::Move) slots_.move(slots[0], slots[1]);
  if (instruction.kind == Instruction::Delegate) delegates_.execute(index);
  if (instruction.kind != Instruction::Kernel) return;

  const std::string& name = plan_.operators[instruction.target];
  if (const auto message = source_.check_messages.find(index);
      message != source_.check_messages.end()) {
    check(slots_.read_tensor(slots[0]), message->second);
  } else if (const auto marked = source_.composites.find(index);
             marked != source_.composites.end()) {
    add_composite(marked->second, slots);
  } else if (pte::overwrites(plan_, instruction)) {
    slots_.update(slots[0], slots_.read_tensor(slots[1]));
    slots_.move(slots[0], slots.back());
  } else if (const std::optional<Value> same =
                 name == pte::kResizeOperator ? slots_.retyped(slots.back()) : std::nullopt) {
    slots_.write(slots.back(), *same);
  } else if (const std::optional<aten::Operator>& op = operators_[instruction.target]) {
    call_operator(index, *op);
  } else if (name == pte::kCopyRowOperator) {
    copy_row(slots);
  } else if (is_custom_kernel(name)) {
    const auto known = source_.custom_calls.find(index);
    call_custom_kernel(plan_, instruction,
                       known == source_.custom_calls.end() ? nullptr : &known->second, builder_,
                       slots_);
  } else {
    std::vector<aten::Argument> arguments;
    for (const ValueId id : std::span(slots).first(slots.size() - 1))
      arguments.push_back(slots_.read(id));
    slots_.write_number(slots.back(),
                        aten::python_operator(builder_, python_name(name), arguments));
  }
}

/// Our writer has ExecuTorch compute long float32 sums in float64, which our engines do not need.
/// It spells that as it spells no cast of the model's: with one of these operators from float32 to
/// float64, and then with any operator on their results.
bool Calls::is_widened(const Instruction& call, ValueId out) const {
  constexpr std::array kWideners = {"aten::sum.IntList_out", "aten::mean.out", "aten::cumsum.out",
                                    "dim_order_ops::_to_dim_order_copy.out"};
  const ValueId operand = call.arguments[0];
  const auto is_wide = [&](ValueId id) { return slots_.declared_type(id).dtype == DType::Float64; };
  return !source_.input_names.empty() && is_wide(out) &&
         slots_.read_tensor(operand).dtype() == DType::Float32 &&
         (is_wide(operand) || std::ranges::count(kWideners, plan_.operators[call.target]) > 0);
}

void Calls::call_operator(int64_t index, const aten::Operator& op) {
  const Instruction& call = plan_.instructions[index];
  const std::vector<aten::Formal>& formals = op.signature().formals;
  std::vector<Target> targets = targets_of(call);
  if (targets.empty()) return;  // A split of nothing.
  std::vector<aten::Argument> arguments(formals.size());
  std::vector<ValueId> aside;
  for (size_t k = 0; k < formals.size(); ++k) {
    if (formals[k].is_out()) continue;
    if (is_written_aside(op.signature(), k)) aside.push_back(call.arguments[k]);
    arguments[k] = slots_.read(call.arguments[k]);
    const auto* code = arguments[k].as<Size>();
    if (code != nullptr && formals[k].type.starts_with("ScalarType"))
      arguments[k] = {pte::real_dtype(code->value())};
  }

  if (targets[0].kind == Target::Number) {
    const Values results = op.apply(builder_, arguments);
    if (results.empty()) return;
    const auto known = source_.unbacked_symbols.find(index);
    slots_.write_number(targets[0].slot, known == source_.unbacked_symbols.end()
                                             ? aten::number_in(results[0])
                                             : aten::number_in(results[0], known->second.bounds(),
                                                               known->second.symbol_name()));
    return;
  }

  std::erase_if(targets, [&](const Target& target) {
    return target.kind == Target::InPlace && std::ranges::count(aside, target.slot) > 0;
  });
  require(!targets.empty(), "it has no out");
  const pte::TensorValue* first = pte::tensor_at(plan_, call.arguments[0]);
  TensorType out = slots_.declared_type(targets[0].slot);
  out.dtype = pte::real_dtype(slots_.declared(targets[0].slot).dtype_code);
  const bool stays_float32 = first != nullptr && is_widened(call, targets[0].slot);
  if (stays_float32) out.dtype = DType::Float32;
  Values results = apply_stored(builder_, op, std::move(arguments),
                                {first != nullptr ? first->sizes : Dims(), out});
  const Values changed = take_written_aside(op.signature(), results, targets.size());
  require(results.size() == targets.size(), "there are {} results for {} outs", results.size(),
          targets.size());
  for (size_t k = 0; k < changed.size(); ++k) slots_.update(aside[k], changed[k]);
  if (targets[0].kind == Target::InPlace) {
    slots_.update(targets[0].slot, results[0]);
    slots_.move(targets[0].slot, call.arguments.back());
  } else if (stays_float32) {
    slots_.write_as(out.dtype, targets[0].slot, results[0]);
  } else {
    for (size_t k = 0; k < results.size(); ++k) slots_.write(targets[k].slot, results[k]);
  }
}

void Calls::add_composite(const CompositeSource& source, const std::vector<ValueId>& arguments) {
  Values operands = {slots_.read_tensor(arguments[0])};
  for (const ValueId id : source.operands) {
    require(id >= 0 && id < std::ssize(plan_.values), "a composite {} is damaged",
            source.marker.name);
    operands.push_back(slots_.read_tensor(id));
  }
  slots_.write(arguments.back(), builder_.add(source.marker, operands));
}

void Calls::copy_row(const std::vector<ValueId>& arguments) {
  require(arguments.size() >= 3, "it has too few arguments");
  const Value row = slots_.read_tensor(arguments[1]);
  if (!slots_.is_written(arguments[0])) {
    unplaced_rows.insert_or_assign(arguments[0], row.node().type);
    return;
  }
  const Values operands = {slots_.read_tensor(arguments[0]), unsqueeze(row, 0),
                           unsqueeze(slots_.read_tensor(arguments[2]), 0)};
  slots_.write(arguments[0], builder_.add(prim::Scatter{0, false, false}, operands));
}

}  // namespace taper
