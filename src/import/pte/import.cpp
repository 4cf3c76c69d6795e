// Connects a stored method's instructions to its inputs, state and outputs.
#include "import/pte/import.h"

#include <algorithm>
#include "graph/guessed_symbols.h"

#include "base/check.h"
#include "base/encodings.h"
#include "formats/output_names.h"
#include "formats/zeros.h"
#include "graph/evaluate.h"
#include "graph/limits.h"
#include "import/pte/jumps.h"
#include "import/pte/states.h"

namespace taper {
namespace {

using pte::ValueId;

std::optional<Literal> as_literal(const pte::Value& value) {
  const auto convert = []<typename T>(const T& held) -> std::optional<Literal> {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) return held;
    return std::nullopt;
  };
  return std::visit(convert, value);
}

class MethodImporter {
 public:
  MethodImporter(const pte::Program& program, const ptd::Weights& external, const pte::Plan& plan,
                 const MethodSource& source, const OpenvinoPayloads& payloads,
                 GuessedSizes& guesses)
      : program_(program),
        plan_(plan),
        source_(source),
        guesses_(guesses),
        slots_(program, external, plan, noted_values(source), builder_),
        delegates_(plan, source, payloads, guesses, builder_, slots_),
        calls_(plan, source, builder_, slots_, delegates_) {}

  Method read() {
    calls_.require_all();
    interface_.input_tree = plan_.input_tree;
    interface_.output_tree = plan_.output_tree;
    for (int64_t k = 0; k < std::ssize(plan_.inputs); ++k) add_input(k);
    // The prologue only gives states the zeros that they are taken to start from anyway.
    const Interval body{source_.prologue_length, std::ssize(plan_.instructions)};
    require(body.size() >= 0, "the length of its prologue is damaged");
    const std::map<ValueId, std::string> states = find_states(program_, plan_, body, calls_);
    for (const auto& [id, name] : states) {
      interface_.states.push_back({name, slots_.stored_data(id)});
      slots_.write(id, builder_.input(slots_.declared_type(id)));
    }
    delegates_.add_states(interface_.states);
    for (State& state : interface_.states)
      state.initial_value = broadcast_if_zeros(state.initial_value);

    Flow(plan_, builder_, slots_, calls_).run(body);

    Values outputs;
    for (int64_t k = 0; k < std::ssize(plan_.outputs); ++k) add_output(k, outputs);
    for (const auto& [id, name] : states) outputs.push_back(slots_.read_tensor(id));
    delegates_.add_state_outputs(outputs);
    interface_.text_inputs = source_.text_inputs;
    interface_.quantization = source_.quantization;
    interface_.mutated_parameters = mutated_parameters();
    Method method{plan_.name, std::move(interface_), builder_.finish(outputs)};
    // Only our own list has the fields of namedtuples, which a tree does not name.
    method.interface.output_names = std::ssize(source_.output_names) == method.output_count()
                                        ? source_.output_names
                                        : name_outputs(method, {}, !source_.input_names.empty());
    return method;
  }

  const Origins& current_origins() const { return builder_.origins(); }

 private:
  void add_input(int64_t position) {
    const ValueId id = plan_.inputs[position];
    if (std::holds_alternative<std::monostate>(plan_.values[id]))
      return interface_.none_inputs.push_back(position);
    const int64_t index = std::ssize(interface_.parameters);
    parameter_slots_.emplace(id, index);
    Parameter& parameter = interface_.parameters.emplace_back();
    parameter.name = index < std::ssize(source_.input_names) ? source_.input_names[index]
                                                             : fmt::format("input{}", index);
    if (std::holds_alternative<pte::TensorValue>(plan_.values[id])) {
      TensorType type = slots_.declared_type(id);
      const pte::TensorValue& declared = slots_.declared(id);
      if (const DType dtype = pte::exact_dtype(declared.dtype_code); is_encoded(dtype))
        interface_.encoded_inputs[index] = dtype;
      for (int64_t axis = 0; declared.is_dynamic && axis < std::ssize(declared.sizes); ++axis)
        type.shape[axis] = input_size(index, axis, type.shape[axis].value());
      slots_.write(id, builder_.input(type));
    } else {
      const Value baked = slots_.read_tensor(id);
      parameter.baked_value = evaluate_constant(builder_.graph(), baked.id());
      builder_.input(baked.node().type);
    }
  }

  /// ExecuTorch's files give a mutated input back as itself.
  Dims mutated_parameters() const {
    Dims mutated = source_.mutated_parameters;
    const auto exists = [&](int64_t k) { return k >= 0 && k < std::ssize(parameter_slots_); };
    require(std::ranges::all_of(mutated, exists), "its list of mutated inputs is damaged");
    if (!source_.input_names.empty()) return mutated;
    for (const ValueId id : plan_.outputs) {
      const auto found = parameter_slots_.find(id);
      if (found == parameter_slots_.end()) break;
      const NodeId input = builder_.graph().inputs[found->second];
      if (slots_.is_written(id) && slots_.read_tensor(id).id() == input) break;
      mutated.push_back(found->second);
    }
    return mutated;
  }

  /// Only our own files say which sizes of a dynamic input vary. In others, any may.
  Size input_size(int64_t input, int64_t axis, int64_t largest) {
    if (!source_.input_sizes.empty()) {
      const auto known = source_.input_sizes.find({input, axis});
      return known == source_.input_sizes.end() ? largest : known->second.size();
    }
    const std::string name = guessed_symbol(input, axis);
    if (largest <= 1 || guesses_.is_pinned(name)) return largest;
    return Size::symbol(name, {0, largest});
  }

  void add_output(int64_t position, Values& outputs) {
    const ValueId id = plan_.outputs[position];
    const std::optional<Literal> literal = plan_.inputs.empty() && !slots_.is_written(id)
                                               ? as_literal(plan_.values[id])
                                               : std::nullopt;
    if (literal) {
      interface_.literal_outputs.emplace(outputs.size(), *literal);
      outputs.push_back(builder_.constant(to_tensor(*literal)));
    } else if (slots_.read(id).is_none()) {
      interface_.none_outputs.push_back(position);
    } else {
      // A move may have put any value into the slot.
      const aten::Argument held = slots_.read(id);
      if (const auto* tensor = held.as<aten::Bits>())
        interface_.encoded_outputs[std::ssize(outputs)] = tensor->dtype;
      if (const auto* tensor = held.as<aten::Complex>()) {
        const DType part = tensor->pairs.dtype();
        if (part == DType::Float16)
          unsupported("output {} has the dtype complex32, which is not supported", position);
        interface_.encoded_outputs[std::ssize(outputs)] =
            part == DType::Float32 ? DType::Complex64 : DType::Complex128;
      }
      outputs.push_back(aten::held_value(builder_, held));
    }
  }

  const pte::Program& program_;
  const pte::Plan& plan_;
  const MethodSource& source_;
  GuessedSizes& guesses_;
  Builder builder_;
  Slots slots_;
  Delegates delegates_;
  Calls calls_;
  Interface interface_;
  std::map<ValueId, int64_t> parameter_slots_;
};

/// Export would have fixed a size that an operator needs fixed, so such a size is pinned, and the
/// method read again.
Method import_method(const pte::Program& program, const ptd::Weights& external,
                     const pte::Plan& plan, const MethodSource& source) {
  require_few_calls(std::ssize(plan.instructions));
  const OpenvinoPayloads payloads = load_openvino_payloads(program, plan, source);
  GuessedSizes guesses;
  for (int64_t readings = 1;; ++readings) {
    require_few_nodes(readings * std::ssize(plan.instructions));
    MethodImporter importer(program, external, plan, source, payloads, guesses);
    try {
      return importer.read();
    } catch (const VaryingSize& error) {
      if (!guesses.pin(error.size)) throw located(error, importer.current_origins());
    }
  }
}

}  // namespace

Model import_pte(const pte::Program& program, const ptd::Weights& external) {
  const auto stored = program.named_data.find(std::string(kSourceInfoKey));
  SourceInfo sources =
      stored == program.named_data.end() ? SourceInfo() : read_source_info(stored->second);
  Model model;
  for (const pte::Plan& plan : program.plans) {
    model.methods.push_back(import_method(program, external, plan, sources[plan.name]));
    model.has_opaque_parts |=
        std::ranges::count(plan.delegates, openvino::kBackend, &pte::Delegate::backend) > 0;
    model.is_for_gpu |=
        std::ranges::count(plan.delegates, vk::kBackend, &pte::Delegate::backend) > 0;
  }
  require(!model.methods.empty(), "it has no method");
  for (const auto& [key, bytes] : program.named_data) {
    if (key.starts_with(kStoredFilePrefix))
      model.stored_files.emplace(key.substr(kStoredFilePrefix.size()), bytes);
  }
  return model;
}

}  // namespace taper
