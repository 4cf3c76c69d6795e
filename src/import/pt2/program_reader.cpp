// Connects an exported graph to its weights, state, inputs and outputs.
#include <set>

#include "base/check.h"
#include "base/encodings.h"
#include "formats/output_names.h"
#include "graph/evaluate.h"
#include "import/pt2/archive.h"
#include "import/pt2/graph_reader.h"
#include "import/pt2/guards.h"
#include "import/pt2/held_tensors.h"
#include "import/pt2/pickle.h"
#include "import/pt2/pt2.h"

namespace taper::pt2 {
namespace {

using simdjson::dom::array;

/// The field that gives a stored tensor's qualified name, for each kind of input and mutation.
std::string_view qualified_name(const Tagged& spec) {
  if (spec.tag == "tensor_constant") return spec.value["tensor_constant_name"];
  if (spec.tag.starts_with("parameter")) return spec.value["parameter_name"];
  if (spec.tag.starts_with("buffer")) return spec.value["buffer_name"];
  unsupported("the graph has an input or output of the kind '{}', which is not supported",
              spec.tag);
}

NamedTuples named_tuples_of(Json module) {
  NamedTuples named_tuples;
  for (const auto& [type, definition] : members_of(module["treespec_namedtuple_fields"])) {
    for (const std::string_view field : array(definition["field_names"]))
      named_tuples[std::string(type)].emplace_back(field);
  }
  return named_tuples;
}

class ProgramReader {
 public:
  /// `mutated` is for `HeldTensors`.
  ProgramReader(Json program, const StoredTensors& tensors, const std::set<std::string>& mutated,
                Operators& operators, const Members& dim_names)
      : program_(program),
        module_(program["graph_module"]),
        tensors_(tensors),
        symbols_(members_of(program["range_constraints"]), dim_names, builder_),
        reader_(module_["graph"], {builder_, memory_, symbols_, operators, tensors}),
        held_(tensors, mutated, builder_, memory_, operators) {}

  Method read(const std::string& name) {
    const Json signature = module_["module_call_graph"].at(0)["signature"];
    interface_.input_tree = text_of(signature["in_spec"]);
    interface_.output_tree = text_of(signature["out_spec"]);
    // Parameters come before states among the graph's inputs.
    const array specs = module_["signature"]["input_specs"];
    for (const Json spec : specs) add_if_parameter(Tagged(spec));
    for (const Json spec : specs) add_if_stored(Tagged(spec));
    read_integer_inputs();
    symbols_.relate_inputs();
    check_guards(program_, flat_inputs_, builder_);
    interface_.example_sizes = symbols_.examples();
    interface_.widened_symbols = symbols_.widened();
    interface_.pytorch_symbols = symbols_.renamed();
    reader_.read_nodes();
    const std::vector<Value> outputs = read_outputs();
    held_.describe(interface_);
    Method method{name, interface_, builder_.finish(outputs)};
    method.interface.output_names = name_outputs(method, named_tuples_of(module_), true);
    return method;
  }

  std::set<std::string> mistaken_for_constants() const { return held_.mistaken_for_constants(); }

 private:
  void add_if_parameter(const Tagged& spec) {
    if (spec.tag == "constant_input")
      return add_baked_input(std::string(text_of(spec.value["name"])), spec.value["value"]);
    if (spec.tag != "user_input") return;
    const Tagged argument(spec.value["arg"]);
    if (argument.tag == "as_none") return add_none_input();
    if (argument.tag == "as_tensor") return add_tensor_input(argument.value["name"]);
    if (argument.tag != "as_sym_int")
      unsupported("an input of the kind '{}' is not supported", argument.tag);
    const std::string_view name = argument.value["as_name"];
    integer_inputs_.emplace_back(name, flat_inputs_.size());
    interface_.parameters.push_back({std::string(name)});
    flat_inputs_.push_back({std::string(name), {builder_.input({DType::Int64, {}})}});
  }

  /// The dtype in which a caller passes or gets this tensor.
  DType border_dtype(std::string_view name, std::string_view role) const {
    const int64_t code = reader_.recorded_type(name)["dtype"];
    const bool is_complex32 = is_complex_code(code) && real_dtype(code) == DType::Float16;
    if (const std::string_view dtype = is_complex32 ? "complex32" : unsupported_dtype(code);
        !dtype.empty())
      unsupported("the {} '{}' has the dtype {}, which is not supported", role, name, dtype);
    return exact_dtype(code);
  }

  void add_tensor_input(std::string_view name) {
    const Json recorded = reader_.recorded_type(name);
    const DType dtype = border_dtype(name, "input");
    TensorType type{encoding_of(dtype), {}};
    for (const Json size : array(recorded["sizes"]))
      type.shape.push_back(symbols_.input_size(size));
    if (is_complex(dtype)) type.shape.emplace_back(2);
    if (is_encoded(dtype)) interface_.encoded_inputs[std::ssize(interface_.parameters)] = dtype;
    const Value input = builder_.input(std::move(type));
    inputs_.emplace_back(interface_.parameters.size(), reader_.define(name, input));
    memory_.pin(inputs_.back().second);
    interface_.parameters.push_back({std::string(name)});
    flat_inputs_.push_back({std::string(name), {input}});
  }

  void add_baked_input(const std::string& name, Json value) {
    const aten::Argument baked = reader_.argument(value);
    // No tensor stands for text, and export has already acted on it.
    if (const auto* text = baked.as<std::string>())
      interface_.text_inputs[std::ssize(flat_inputs_)] = *text;
    if (baked.is_none() || baked.as<std::string>() != nullptr) return add_none_input();
    const Value number = unpack(builder_, baked, aten::As<Value>{});
    interface_.parameters.push_back({name, evaluate_constant(builder_.graph(), number.id())});
    builder_.input(number.node().type);
    flat_inputs_.push_back({name, baked});
  }

  /// After the tensors, whose sizes they may have to equal.
  void read_integer_inputs() {
    for (const auto& [name, position] : integer_inputs_) {
      aten::Argument& value = flat_inputs_[position].value;
      builder_.set_origins({std::make_shared<Origin>(Origin{fmt::format("the input '{}'", name)})});
      value = {
          symbols_.integer_input(module_["graph"]["sym_int_values"][name], *value.as<Value>())};
      reader_.bind(name, value);
    }
    builder_.set_origins({});
  }

  void add_none_input() {
    flat_inputs_.emplace_back();
    interface_.none_inputs.push_back(std::ssize(interface_.parameters) +
                                     std::ssize(interface_.none_inputs));
  }

  void add_if_stored(const Tagged& spec) {
    if (spec.tag == "user_input" || spec.tag == "constant_input") return;
    const std::string_view name = spec.value["arg"]["name"];
    // A token only orders effects, which stay in order here.
    if (spec.tag == "token")
      return reader_.bind(name, memory_.allocate(std::string(name), integer(builder_, 0)));
    const std::string qualified(qualified_name(spec));
    if (!tensors_.contains(qualified)) return reader_.bind_unreadable(name, qualified);
    reader_.bind(name, held_.hold(qualified, spec.tag == "buffer"));
  }

  /// Mutated inputs, then what the model returns, then the states.
  std::vector<Value> read_outputs() {
    std::vector<std::pair<aten::Argument, Tagged>> returned;
    // A functional graph lists its mutations as outputs. All read the values from before any.
    std::vector<std::pair<Alias, Value>> mutations;
    for (const Json item : array(module_["signature"]["output_specs"])) {
      const Tagged spec(item);
      if (spec.tag == "token") continue;
      if (spec.tag == "user_output") {
        returned.emplace_back(reader_.argument(spec.value["arg"]), Tagged(spec.value["arg"]));
        continue;
      }
      const Alias target = spec.tag == "user_input_mutation"
                               ? reader_.tensor(spec.value["user_input_name"])
                               : held_.find(qualified_name(spec));
      mutations.emplace_back(target, memory_.read(reader_.tensor(spec.value["arg"]["name"])));
    }
    for (const auto& [target, value] : mutations) {
      const Value old = memory_.read(target);
      memory_.write(target, expand(cast(value, old.dtype()), old.shape()));
    }

    std::vector<Value> outputs;
    for (const auto& [parameter, input] : inputs_) {
      if (!memory_.is_written(input)) continue;
      interface_.mutated_parameters.push_back(parameter);
      if (interface_.encoded_inputs.contains(parameter))
        interface_.encoded_outputs[std::ssize(outputs)] = interface_.encoded_inputs[parameter];
      outputs.push_back(memory_.read(input));
    }
    for (const auto& [result, recorded] : returned) {
      if (result.is_none()) {
        interface_.none_outputs.push_back(std::ssize(outputs) +
                                          std::ssize(interface_.none_outputs));
      } else if (result.as<std::string>() != nullptr) {
        throw Error(
            ErrorKind::Unsupported,
            fmt::format("output {} is text", outputs.size() + interface_.none_outputs.size()), "",
            "return only tensors and numbers");
      } else if (result.as<aten::Complex>() != nullptr || result.as<aten::Bits>() != nullptr) {
        interface_.encoded_outputs[std::ssize(outputs)] =
            border_dtype(recorded.value["name"], "output");
        outputs.push_back(aten::held_value(builder_, result));
      } else {
        const aten::Operand operand = unpack(builder_, result, aten::As<aten::Operand>{});
        outputs.push_back(operand.as(aten::result_type({operand})));
      }
    }
    for (const Alias& state : held_.states()) outputs.push_back(memory_.read(state));
    return outputs;
  }

  Json program_;
  Json module_;
  const StoredTensors& tensors_;
  Builder builder_;
  MemoryModel memory_;
  SymbolTable symbols_;
  GraphReader reader_;
  HeldTensors held_;
  Interface interface_;
  std::vector<FlatInput> flat_inputs_;
  std::vector<std::pair<std::string_view, size_t>> integer_inputs_;
  std::vector<std::pair<int64_t, Alias>> inputs_;  ///< By parameter.
};

std::optional<std::vector<Tensor>> read_saved_inputs(const Archive& archive,
                                                     const std::string& program) {
  const Bytes saved = archive.example_inputs(program);
  return saved.size() == 0 ? std::nullopt : read_saved_leaves(saved);
}

Method read_method(Archive& archive, const std::string& program, const std::string& name) {
  const Json root = archive.program(program);

  Operators operators(archive.notes("operators"));
  operators.require_all(root["graph_module"]["graph"]);
  const Members dim_names = archive.notes("dim_names");
  const StoredTensors tensors = archive.tensors(program);

  // A node may write any stored tensor, which shows only once the nodes are read.
  const std::set<std::string> none;
  ProgramReader first(root, tensors, none, operators, dim_names);
  Method method = first.read(name);
  const std::set<std::string> mutated = first.mistaken_for_constants();
  if (!mutated.empty())
    method = ProgramReader(root, tensors, mutated, operators, dim_names).read(name);
  return method;
}

}  // namespace

Model read_model(const Bytes& file) try {
  Archive archive(file);
  Model model;
  for (const std::string& program : archive.programs()) {
    model.methods.push_back(
        read_method(archive, program, archive.programs().size() == 1 ? "forward" : program));
    model.methods.back().interface.example_inputs = [file, program] {
      return read_saved_inputs(Archive(file), program);
    };
  }
  return model;
} catch (const simdjson::simdjson_error& error) {
  invalid("its graph is damaged: {}", error.what());
}

std::optional<std::vector<Tensor>> read_example_inputs(const Bytes& file) {
  const Archive archive(file);
  if (archive.programs().size() != 1) return std::nullopt;
  return read_saved_inputs(archive, archive.programs()[0]);
}

}  // namespace taper::pt2
