#include "lift/calls.h"

#include <algorithm>
#include <array>

#include "aten/numbers.h"
#include "aten/outcome.h"
#include "base/check.h"

namespace taper {
namespace {

using pte::Instruction;
using pte::ValueId;

/// ExecuTorch's own operators, and the ATen operators that give the same values.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kOwnOperators = {{
    {"dim_order_ops::_to_dim_order_copy.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "_to_copy"},
    {"dim_order_ops::_clone_dim_order.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "clone"},
    {"dim_order_ops::_empty_dim_order.out(int[] size, *, int[]? dim_order, Tensor(a!) out)",
     "empty"},
    {"et_copy::_d2h_copy.out(Tensor self, *, Tensor(a!) out)", "clone"},
    {"et_copy::_h2d_copy.out(Tensor self, *, Tensor(a!) out)", "clone"},
    {"executorch_prim::et_view.default(Tensor self, int[] size, *, Tensor(a!) out)", "view"},
}};

/// (rows, row, index)
constexpr std::string_view kCopyRow = "executorch_prim::et_copy_index.tensor";

std::optional<aten::Operator> find_operator(std::string_view name) {
  constexpr std::string_view kAten = "aten::";
  for (const auto& [text, equivalent] : kOwnOperators) {
    aten::Signature signature = aten::parse_signature(text);
    if (signature.name == name) return aten::Operator::like(std::move(signature), equivalent);
  }
  return aten::Operator::find(name.substr(name.starts_with(kAten) ? kAten.size() : 0));
}

/// "add" for "executorch_prim::add.Scalar", or "" if it is no such operator.
std::string_view python_name(std::string_view name) {
  constexpr std::string_view kPrefix = "executorch_prim::";
  if (!name.starts_with(kPrefix)) return "";
  name = name.substr(0, name.find('.')).substr(kPrefix.size());
  return aten::is_python_operator(name) ? name : "";
}

}  // namespace

Calls::Calls(const pte::Plan& plan, const MethodSource& source, Builder& builder, Slots& slots)
    : plan_(plan), source_(source), builder_(builder), slots_(slots) {
  for (const std::string& name : plan.operators) operators_.push_back(find_operator(name));
}

void Calls::require_all() const {
  aten::MissingOperators missing;
  for (int64_t k = 0; k < std::ssize(plan_.instructions); ++k) {
    const Instruction& call = plan_.instructions[k];
    if (call.kind != Instruction::Kernel) continue;
    const std::string& name = plan_.operators[call.target];
    require(!call.arguments.empty(), "{} has no arguments", name);
    if (!operators_[call.target] && python_name(name).empty() && name != kCopyRow)
      missing.add(name, origins_of(k));
  }
  missing.throw_if_any();
}

Origins Calls::origins_of(int64_t index) const {
  Origins origins = index < std::ssize(source_.origins) ? source_.origins[index] : Origins();
  Origin first = origins.empty() ? Origin() : *origins[0];
  const Instruction& instruction = plan_.instructions[index];
  if (origins.empty()) {
    first.op = instruction.kind == Instruction::Kernel ? plan_.operators[instruction.target]
                                                       : "a jump or move";
  }
  first.instruction = index;
  origins.resize(std::max<size_t>(origins.size(), 1));
  origins[0] = std::make_shared<Origin>(std::move(first));
  return origins;
}

std::vector<Target> Calls::targets_of(const Instruction& instruction) const {
  const std::vector<ValueId>& arguments = instruction.arguments;
  if (instruction.kind == Instruction::Move) {
    const bool is_tensor = std::holds_alternative<pte::TensorValue>(plan_.values[arguments[1]]);
    return {{is_tensor ? Target::Out : Target::Number, arguments[1]}};
  }
  if (instruction.kind != Instruction::Kernel) return {};
  if (plan_.operators[instruction.target] == kCopyRow) return {{Target::Row, arguments[0]}};

  std::vector<Target> targets;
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
  }
  return {{Target::Number, arguments.back()}};
}

bool Calls::overwrites(const Instruction& instruction) const {
  if (instruction.kind != Instruction::Kernel ||
      plan_.operators[instruction.target] != "aten::copy_" || instruction.arguments.size() < 2)
    return false;
  const auto* source = std::get_if<pte::TensorValue>(&plan_.values[instruction.arguments[1]]);
  return source != nullptr && source->sizes == slots_.declared(instruction.arguments[0]).sizes;
}

void Calls::execute(int64_t index) {
  const Instruction& instruction = plan_.instructions[index];
  const std::vector<ValueId>& slots = instruction.arguments;
  if (instruction.kind == Instruction::Move) slots_.move(slots[0], slots[1]);
  if (instruction.kind != Instruction::Kernel) return;

  const std::string& name = plan_.operators[instruction.target];
  if (const auto message = source_.check_messages.find(index);
      message != source_.check_messages.end()) {
    check(slots_.read_tensor(slots[0]), message->second);
  } else if (overwrites(instruction)) {
    slots_.update(slots[0], slots_.read_tensor(slots[1]));
    slots_.move(slots[0], slots.back());
  } else if (const std::optional<aten::Operator>& op = operators_[instruction.target]) {
    call_operator(index, *op);
  } else if (name == kCopyRow) {
    copy_row(slots);
  } else {
    std::vector<aten::Argument> arguments;
    for (const ValueId id : std::span(slots).first(slots.size() - 1))
      arguments.push_back(slots_.read(id));
    slots_.write_number(slots.back(),
                        aten::python_operator(builder_, python_name(name), arguments));
  }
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
      arguments[k] = {pte::dtype_from_code(code->value())};
  }

  if (op.functional().base_name() == "squeeze" && arguments[0].as<Value>() != nullptr)
    arguments[0] = {with_known_ones(call.arguments[0])};

  if (targets[0].kind == Target::Number) {
    const Values results = op.apply(builder_, arguments);
    if (results.empty()) return;
    const auto known = source_.measured_symbols.find(index);
    slots_.write_number(targets[0].slot, known == source_.measured_symbols.end()
                                             ? aten::number_in(results[0])
                                             : aten::number_in(results[0], known->second.bounds(),
                                                               known->second.symbol_name()));
    return;
  }

  std::erase_if(targets, [&](const Target& target) {
    return target.kind == Target::InPlace && std::ranges::count(aside, target.slot) > 0;
  });
  require(!targets.empty(), "it has no out");
  Values results = op.apply(builder_, arguments, slots_.declared_type(targets[0].slot).dtype);
  if (op.functional().name == "slice.Tensor")
    results[0] = as_window(arguments, targets[0].slot).value_or(results[0]);
  const Values changed = take_written_aside(op.signature(), results, targets.size());
  require(results.size() == targets.size(), "there are {} results for {} outs", results.size(),
          targets.size());
  for (size_t k = 0; k < changed.size(); ++k) slots_.update(aside[k], changed[k]);
  if (targets[0].kind == Target::InPlace) {
    slots_.update(targets[0].slot, results[0]);
    slots_.move(targets[0].slot, call.arguments.back());
  } else {
    for (size_t k = 0; k < results.size(); ++k) slots_.write(targets[k].slot, results[k]);
  }
}

/// Which axes `squeeze` drops was settled at export, where a size with a bound of 1 was 1.
Value Calls::with_known_ones(ValueId id) const {
  const Value x = slots_.read_tensor(id);
  Shape shape = x.shape();
  const Shape bounds = slots_.declared_type(id).shape;
  for (size_t axis = 0; axis < std::min(shape.size(), bounds.size()); ++axis) {
    if (bounds[axis] == 1) shape[axis] = 1;
  }
  return reshape(x, shape);
}

/// A file does not keep the checks by which export knew that `x[i:i + n]` has n elements wherever i
/// is. That shows in its out, which would otherwise have room for the whole axis.
std::optional<Value> Calls::as_window(const std::vector<aten::Argument>& arguments,
                                      ValueId out) const {
  const auto* x = arguments[0].as<Value>();
  const auto* start = arguments[2].as<Size>();
  const auto* end = arguments[3].as<Size>();
  if (x == nullptr || start == nullptr || end == nullptr || start->bounds().max != kUnbounded ||
      unpack(builder_, arguments[4], aten::As<Size>{}) != 1)
    return std::nullopt;
  const int64_t axis = wrap_axis(unpack(builder_, arguments[1], aten::As<int64_t>{}), x->rank());
  const Size length = *end - *start;
  const Dims& room = slots_.declared(out).sizes;
  if (std::ssize(room) != x->rank() || room[axis] != length.bounds().max ||
      room[axis] >= x->size(axis).bounds().max)
    return std::nullopt;
  return gather(*x, axis, {iota(builder_, length) + integer(builder_, *start)});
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
