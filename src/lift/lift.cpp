#include "lift/lift.h"

#include <array>
#include <set>

#include "aten/operator.h"
#include "base/check.h"
#include "formats/source_info.h"
#include "graph/evaluate.h"
#include "lift/slots.h"

namespace taper {
namespace {

using pte::Instruction;
using pte::ValueId;

/// ExecuTorch's own operators, and the ATen operators that give the same values.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOwnOperators = {{
    {"dim_order_ops::_to_dim_order_copy.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "_to_copy"},
    {"dim_order_ops::_clone_dim_order.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "clone"},
    {"dim_order_ops::_empty_dim_order.out(int[] size, *, int[]? dim_order, Tensor(a!) out)",
     "empty"},
    {"executorch_prim::et_view.default(Tensor self, int[] size, *, Tensor(a!) out)", "view"},
}};

std::optional<aten::Operator> find_operator(std::string_view name) {
  constexpr std::string_view kAten = "aten::";
  if (name.starts_with(kAten)) return aten::Operator::find(name.substr(kAten.size()));
  for (const auto& [text, equivalent] : kOwnOperators) {
    aten::Signature signature = aten::parse_signature(text);
    if (signature.name == name) return aten::Operator::like(std::move(signature), equivalent);
  }
  return std::nullopt;
}

class MethodLifter {
 public:
  MethodLifter(const pte::Program& program, const pte::Plan& plan, const MethodSource& source)
      : plan_(plan), source_(source), slots_(program, plan, builder_) {
    for (const std::string& name : plan.operators) operators_.push_back(find_operator(name));
  }

  Method lift() {
    refuse_what_is_missing();
    Interface interface;
    interface.input_tree = plan_.input_tree;
    interface.output_tree = plan_.output_tree;
    for (int64_t k = 0; k < std::ssize(plan_.inputs); ++k) add_input(k, interface);
    const std::vector<ValueId> states = find_states();
    for (const ValueId id : states) {
      interface.states.push_back({slots_.declared(id).name, slots_.stored_data(id)});
      slots_.write(id, builder_.input(slots_.declared_type(id)));
    }

    for (int64_t k = 0; k < std::ssize(plan_.instructions); ++k) {
      const Origins origins = origins_of(k);
      builder_.set_origins(origins);
      try {
        execute(plan_.instructions[k]);
      } catch (const Error& error) {
        throw located(error, origins);
      }
    }

    std::vector<Value> outputs;
    for (int64_t k = 0; k < std::ssize(plan_.outputs); ++k) {
      if (slots_.read(plan_.outputs[k]).is_none()) {
        interface.none_outputs.push_back(k);
      } else {
        outputs.push_back(slots_.read_tensor(plan_.outputs[k]));
      }
    }
    for (const ValueId id : states) outputs.push_back(slots_.read_tensor(id));
    return {plan_.name, std::move(interface), builder_.finish(outputs)};
  }

 private:
  Origins origins_of(int64_t index) const {
    Origins origins = index < std::ssize(source_.origins) ? source_.origins[index] : Origins();
    Origin first = origins.empty() ? Origin() : *origins[0];
    const Instruction& instruction = plan_.instructions[index];
    if (origins.empty() && instruction.kind == Instruction::Kernel)
      first.op = plan_.operators[instruction.target];
    first.instruction = index;
    origins.resize(std::max<size_t>(origins.size(), 1));
    origins[0] = std::make_shared<Origin>(std::move(first));
    return origins;
  }

  void refuse_what_is_missing() const {
    if (!plan_.delegates.empty()) {
      throw Error(
          ErrorKind::Unsupported,
          fmt::format("it calls the delegate {}, which is not supported", plan_.delegates[0]), "",
          "use the .pt2 that it was made from, or lower it without a partitioner");
    }
    for (const ValueId id : plan_.inputs) {
      const auto* tensor = std::get_if<pte::TensorValue>(&plan_.values[id]);
      if (tensor != nullptr && tensor->is_dynamic) unsupported("dynamic");
    }
    aten::MissingOperators missing;
    for (int64_t k = 0; k < std::ssize(plan_.instructions); ++k) {
      const Instruction& instruction = plan_.instructions[k];
      if (instruction.kind == Instruction::JumpIfFalse) missing.add("control flow", origins_of(k));
      if (instruction.kind == Instruction::Kernel && !operators_[instruction.target])
        missing.add(plan_.operators[instruction.target], origins_of(k));
    }
    missing.throw_if_any();
  }

  void add_input(int64_t position, Interface& interface) {
    const ValueId id = plan_.inputs[position];
    if (std::holds_alternative<std::monostate>(plan_.values[id])) {
      interface.none_inputs.push_back(position);
      return;
    }
    const size_t index = interface.parameters.size();
    Parameter& parameter = interface.parameters.emplace_back();
    parameter.name = index < source_.input_names.size() ? source_.input_names[index]
                                                        : fmt::format("input{}", index);
    if (std::holds_alternative<pte::TensorValue>(plan_.values[id])) {
      slots_.write(id, builder_.input(slots_.declared_type(id)));
    } else {
      const Value baked = slots_.read_tensor(id);
      parameter.baked_value = evaluate_constant(builder_.graph(), baked.id());
      builder_.input(baked.node().type);
    }
  }

  /// Calls `action` with each slot that a kernel call writes, and whether it is an out.
  void for_each_written(const Instruction& call, const auto& action) const {
    const std::vector<aten::Formal>& formals = operator_of(call).signature().formals;
    require(call.arguments.size() >= formals.size(), "{} has too few arguments",
            plan_.operators[call.target]);
    for (size_t k = 0; k < formals.size(); ++k) {
      if (!formals[k].written) continue;
      const auto* list = std::get_if<pte::TensorList>(&plan_.values[call.arguments[k]]);
      for (const ValueId id : list != nullptr ? list->items : Dims{call.arguments[k]}) {
        slots_.declared(id);
        action(id, formals[k].is_out());
      }
    }
  }

  /// State is a planned tensor that is updated in place before anything has written its address,
  /// or that has an initial value and is written.
  std::vector<ValueId> find_states() const {
    std::set<pte::Allocation> written;
    const auto is_first_write = [&](ValueId id) {
      const auto* tensor = std::get_if<pte::TensorValue>(&plan_.values[id]);
      return tensor != nullptr && tensor->allocation && product(tensor->sizes) > 0 &&
             written.insert(*tensor->allocation).second;
    };
    for (const ValueId id : plan_.inputs) is_first_write(id);
    std::vector<ValueId> states;
    for (const Instruction& instruction : plan_.instructions) {
      if (instruction.kind != Instruction::Kernel) continue;
      for_each_written(instruction, [&](ValueId id, bool is_out) {
        if (is_first_write(id) && (!is_out || slots_.declared(id).data != 0)) states.push_back(id);
      });
    }
    return states;
  }

  const aten::Operator& operator_of(const Instruction& call) const {
    const std::optional<aten::Operator>& op = operators_[call.target];
    if (!op) unsupported("{} is not supported", plan_.operators[call.target]);
    return *op;
  }

  void execute(const Instruction& instruction) {
    if (instruction.kind == Instruction::Move)
      slots_.move(instruction.arguments[0], instruction.arguments[1]);
    if (instruction.kind != Instruction::Kernel) return;
    std::vector<ValueId> targets;
    for_each_written(instruction, [&](ValueId id, bool /*is_out*/) { targets.push_back(id); });
    require(!targets.empty(), "{} writes nothing", plan_.operators[instruction.target]);

    const aten::Operator& op = operator_of(instruction);
    const std::vector<aten::Formal>& formals = op.signature().formals;
    std::vector<aten::Argument> arguments(formals.size());
    for (size_t k = 0; k < formals.size(); ++k) {
      if (formals[k].is_out()) continue;
      arguments[k] = slots_.read(instruction.arguments[k]);
      const auto* code = arguments[k].as<Size>();
      if (code != nullptr && formals[k].type.starts_with("ScalarType"))
        arguments[k] = {pte::dtype_from_code(code->value())};
    }
    const Values results = op.apply(builder_, arguments, slots_.declared_type(targets[0]).dtype);
    require(results.size() == targets.size(), "there are {} results for {} outs", results.size(),
            targets.size());
    if (formals[0].written) {
      slots_.update(targets[0], results[0]);
      slots_.move(targets[0], instruction.arguments.back());
    } else {
      for (size_t k = 0; k < results.size(); ++k) slots_.write(targets[k], results[k]);
    }
  }

  const pte::Plan& plan_;
  const MethodSource& source_;
  Builder builder_;
  Slots slots_;
  std::vector<std::optional<aten::Operator>> operators_;
};

}  // namespace

Model lift(const pte::Program& program) {
  const auto stored = program.named_data.find(std::string(kSourceInfoKey));
  SourceInfo sources =
      stored == program.named_data.end() ? SourceInfo() : read_source_info(stored->second);
  Model model;
  for (const pte::Plan& plan : program.plans)
    model.methods.push_back(MethodLifter(program, plan, sources[plan.name]).lift());
  require(!model.methods.empty(), "it has no method");
  return model;
}

}  // namespace taper
