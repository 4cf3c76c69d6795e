// Connects a graph's instructions to a method's inputs, state and outputs.
#include "base/elements.h"
#include "base/encodings.h"
#include "emit/graph_writer.h"
#include "emit/states.h"

namespace taper::emit {
namespace {

using pte::ValueId;

pte::Value baked_number(const Tensor& value) {
  if (is_float(value.dtype())) return widen<double>(value)[0];
  const int64_t number = widen<int64_t>(value)[0];
  return value.dtype() == DType::Bool ? pte::Value(number != 0) : pte::Value(number);
}

std::vector<ValueId> add_parameters(const Method& method, PlanWriter& out, SizeWriter& sizes) {
  std::vector<ValueId> slots;
  for (const Parameter& parameter : method.interface.parameters) {
    out.method().source.input_names.push_back(parameter.name);
    slots.push_back(parameter.baked_value ? out.add_value(baked_number(*parameter.baked_value))
                                          : out.add_planned(method.input_type(std::ssize(slots))));
  }
  std::vector<Shape> shapes;
  for (int64_t k = 0; k < std::ssize(slots); ++k) {
    const TensorType type = method.input_type(k);
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (const std::optional<LinearSize> size = LinearSize::of(type.shape[axis]))
        out.method().source.input_sizes[{k, axis}] = *size;
    }
    shapes.push_back(type.shape);
  }
  // Only now, since every input must be alive before anything but a state is written.
  sizes.read_inputs(slots, shapes);
  return slots;
}

}  // namespace

EmittedMethod emit(const Method& method, DataPool& data, Delegator* delegator) {
  const Interface& interface = method.interface;
  PlanWriter out;
  SizeWriter sizes(out);
  const std::vector<ValueId> states = add_states(interface.states, data, out);
  std::vector<ValueId> inputs = add_parameters(method, out, sizes);

  std::vector<ValueId> all_inputs = inputs;
  for (const auto& [k, dtype] : interface.encoded_inputs)
    all_inputs[k] = out.add_retyped(encoding_of(dtype), inputs[k]);
  all_inputs.insert(all_inputs.end(), states.begin(), states.end());
  GraphWriter writer(std::make_shared<Graph>(lower(method.graph, delegator)), all_inputs,
                     std::ssize(states), out, sizes, data, delegator);
  std::vector<ValueId> outputs;
  for (int64_t k = 0; k < method.output_count(); ++k) {
    const auto literal = interface.literal_outputs.find(k);
    const auto add_literal = [&](const auto& value) { return out.add_value(value); };
    outputs.push_back(literal == interface.literal_outputs.end()
                          ? writer.own_output(k)
                          : std::visit(add_literal, literal->second));
  }
  for (const auto& [k, dtype] : interface.encoded_outputs)
    outputs[k] = out.add_retyped(dtype, outputs[k]);
  writer.assign_outputs(states, true);

  for (const int64_t position : interface.none_inputs)
    inputs.insert(inputs.begin() + position, out.add_value({}));
  for (const int64_t position : interface.none_outputs)
    outputs.insert(outputs.begin() + position, out.add_none());
  EmittedMethod emitted = std::move(out).finish(inputs, outputs);
  emitted.source.mutated_parameters = interface.mutated_parameters;
  emitted.source.output_names = interface.output_names;
  emitted.source.text_inputs = interface.text_inputs;
  emitted.source.quantization = interface.quantization;
  emitted.plan.name = method.name;
  emitted.plan.input_tree = interface.input_tree;
  emitted.plan.output_tree = interface.output_tree;
  if (data.shared_arena_bytes() > 0) emitted.plan.arena_bytes.push_back(data.shared_arena_bytes());
  return emitted;
}

}  // namespace taper::emit
