#include "import/pte/openvino_delegate.h"

#include "base/check.h"
#include "graph/control.h"
#include "import/pte/stored_call.h"

namespace taper {
namespace {

using openvino::Payload;
using pte::ValueId;

/// Empty unless taper wrote the payload.
Outline outline_at(int64_t instruction, const MethodSource& source) {
  const auto found = source.outlines.find(instruction);
  Outline outline = found == source.outlines.end() ? Outline() : found->second;
  for (int64_t handle = 0; Outline::Value & value : outline.values)
    value.origins = placed(value.origins, value.op, instruction, handle++);
  return outline;
}

std::shared_ptr<const Payload> load(const pte::Program& program, const pte::Delegate& delegate,
                                    const pte::Instruction& call, const Outline& outline) {
  openvino::Specs specs;
  for (const auto& [key, value] : delegate.specs) specs[key] = value;
  std::shared_ptr<const Payload> payload;
  if constexpr (TAPER_WITH_OPENVINO != 0) {
    payload = std::make_shared<Payload>(program.payloads[delegate.payload],
                                        openvino::Target::from(specs), outline);
  } else {
    unsupported("this build has no OpenVINO engine");
  }
  const int64_t outputs = std::ssize(payload->output_shapes());
  require(payload->input_count() + outputs == std::ssize(call.arguments),
          "it has {} inputs and {} outputs, but is called with {} arguments",
          payload->input_count(), outputs, call.arguments.size());
  return payload;
}

Value read_input(ValueId id, Builder& builder, const Slots& slots) {
  const aten::Argument argument = slots.read(id);
  if (const auto* number = argument.as<Size>()) return unsqueeze(integer(builder, *number), 0);
  require(argument.as<Value>() != nullptr, "OpenVINO takes only tensors and integers");
  return *argument.as<Value>();
}

}  // namespace

OpenvinoPayloads load_openvino_payloads(const pte::Program& program, const pte::Plan& plan,
                                        const MethodSource& source) {
  OpenvinoPayloads payloads;
  for (int64_t k = 0; k < std::ssize(plan.instructions); ++k) {
    const pte::Instruction& call = plan.instructions[k];
    if (call.kind != pte::Instruction::Delegate ||
        plan.delegates[call.target].backend != openvino::kBackend)
      continue;
    try {
      payloads[k] = load(program, plan.delegates[call.target], call, outline_at(k, source));
    } catch (const Error& error) {
      throw with_context(error, fmt::format("OpenVINO delegate {}", call.target));
    }
  }
  return payloads;
}

void call_openvino(const std::shared_ptr<const Payload>& payload, const pte::Instruction& call,
                   Builder& builder, Slots& slots, GuessedSizes& guesses) {
  const std::span arguments(call.arguments);
  const std::span outputs = arguments.subspan(payload->input_count());
  Values inputs;
  for (const ValueId id : arguments.first(payload->input_count()))
    inputs.push_back(read_input(id, builder, slots));

  prim::Opaque op{payload, {}};
  for (int64_t k = 0; k < std::ssize(outputs); ++k) {
    const Dims& stated = payload->output_shapes()[k];
    TensorType& type = op.results.emplace_back(slots.declared_type(outputs[k]));
    require(std::ssize(stated) == type.rank(),
            "OpenVINO's output {} has rank {}, but the program expects {}", k, stated.size(),
            to_string(type));
    if (!slots.declared(outputs[k]).is_dynamic) continue;
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (stated[axis] >= 0) type.shape[axis] = stated[axis];
    }
    if (std::ranges::count(stated, -1) > 0) op.loose.push_back(k);
  }
  for (const int64_t k : op.loose) op.results.push_back({DType::Int64, {op.results[k].rank()}});
  Values results = results_of(builder.add(op, inputs), op.results);

  for (size_t position = outputs.size(); const int64_t k : op.loose) {
    const Value sizes = results[position++];
    Shape shape = results[k].shape();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const std::string name = fmt::format("value{}_size{}", outputs[k], axis);
      if (payload->output_shapes()[k][axis] >= 0) continue;
      const Value size = slice(sizes, 0, axis, 1);
      if (guesses.is_pinned(name)) {
        check(equal(size, integer(builder, shape[axis])),
              "a size that OpenVINO gives must not vary");
      } else {
        shape[axis] = to_size(size, {0, shape[axis].value()}, name);
      }
    }
    results[k] = reshape(slice(flatten(results[k], 0, -1), 0, 0, element_count(shape)), shape);
  }
  for (size_t k = 0; k < outputs.size(); ++k) slots.write(outputs[k], results[k]);
}

}  // namespace taper
