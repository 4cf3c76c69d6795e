// Calls of operators that have no rule. The types of their results are those that export recorded.
#include <algorithm>

#include "aten/custom_operator.h"
#include "base/check.h"
#include "base/encodings.h"
#include "formats/pte.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using simdjson::dom::array;
using ListOf = aten::CustomCallBuilder::ListOf;

/// `target` is such as "mylib.soft_clip.default".
CustomCall call_named(std::string_view target) {
  const size_t first = target.find('.');
  const size_t last = target.rfind('.');
  CustomCall call;
  call.name =
      fmt::format("{}::{}", target.substr(0, first), target.substr(first + 1, last - first - 1));
  if (const std::string_view overload = target.substr(last + 1); overload != "default") {
    call.overload = overload;
    call.out_overload = call.overload + "_out";
  }
  return call;
}

struct StoredArgument {
  Json value;
  /// Whether the schema has `Tensor?[]`, which is saved as `Tensor[]` if it holds no None.
  bool is_optional_list = false;
};

/// PyTorch saves only the arguments that differ from their defaults, and not the schema.
std::vector<StoredArgument> arguments_in_order(Json node, const std::optional<Json>& schema) {
  constexpr int64_t kKeyword = 2;
  std::vector<StoredArgument> arguments;
  Members given;
  for (const Json input : array(node["inputs"])) {
    int64_t kind = 0;
    if (!schema && input["kind"].get(kind) == simdjson::SUCCESS && kind == kKeyword) {
      throw Error(ErrorKind::Unsupported,
                  fmt::format("the archive does not say where its schema has the keyword argument "
                              "'{}'",
                              text_of(input["name"])),
                  "", "pass the module or its ExportedProgram to taper.compile in Python");
    }
    given[input["name"]] = input["arg"];
    arguments.push_back({input["arg"]});
  }
  if (!schema) return arguments;
  arguments.clear();
  for (const Json formal : array((*schema)["arguments"])) {
    const auto found = given.find(formal["name"]);
    arguments.push_back({found != given.end() ? found->second : Json(formal["default"]),
                         text_of(formal["type"]) == "List[Optional[Tensor]]"});
  }
  return arguments;
}

void add_custom_argument(const StoredArgument& argument, const GraphReader& reader,
                         aten::CustomCallBuilder& call) {
  const Json stored = argument.value;
  const auto [tag, value] = Tagged(stored);
  if (tag == "as_ints" || tag == "as_sym_ints")
    return call.add_list(ListOf::Integers, reader.argument(stored));
  if (tag == "as_floats" || tag == "as_sym_floats")
    return call.add_list(ListOf::Floats, reader.argument(stored));
  if (tag == "as_optional_tensors" || argument.is_optional_list)
    return call.add_list(ListOf::OptionalTensors, reader.argument(stored));
  if (tag == "as_tensors") return call.add_list(ListOf::Tensors, reader.argument(stored));
  if (tag == "as_scalar_type" && !is_complex_code(value))
    return call.add({Size(pte::dtype_code(real_dtype(value)))});
  if (tag.ends_with('s') || tag == "as_scalar_type" || tag == "as_device" || tag == "as_layout" ||
      tag == "as_memory_format")
    unsupported("a custom operator takes no argument of the kind '{}'", tag);
  call.add(reader.argument(stored));
}

}  // namespace

Bindings GraphReader::sizes_given_to(Json node) const {
  Bindings known;
  for (const Json input : array(node["inputs"])) {
    const Tagged given(input["arg"]);
    for (const Port& port : given.tag == "as_optional_tensors" ? ports_of(array(given.value))
                                                               : ports_of(Json(input["arg"]))) {
      if (port.kind == Port::Unnamed) continue;
      const aten::Argument value = read(port);
      if (const auto* passed = value.as<Value>()) {
        for (int64_t axis = 0; const Json size : array(recorded_type(port.name)["sizes"]))
          SymbolTable::learn(size, passed->size(axis++), known);
      } else if (const auto* size = value.as<Size>();
                 size != nullptr && integers_.contains(port.name)) {
        SymbolTable::learn(integers_.at(port.name), *size, known);
      }
    }
  }
  return known;
}

TensorType GraphReader::custom_result_type(const Port& result, const Bindings& given) const {
  if (result.kind != Port::Tensor || is_complex_code(recorded_type(result.name)["dtype"]))
    unsupported("a custom operator may return only real tensors and lists of them");
  const Json recorded = recorded_type(result.name);
  TensorType type{real_dtype(recorded["dtype"]), {}};
  if (is_encoded(type.dtype))
    unsupported("a custom operator may not return {}", to_string(type.dtype));
  try {
    for (const Json size : array(recorded["sizes"]))
      type.shape.push_back(context_.symbols.evaluate(size, given));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    throw Error(ErrorKind::Unsupported,
                "the shape of its result depends on data, and does not follow from its arguments' "
                "shapes",
                "", "have it return a padded tensor and a count, and slice that in the model");
  }
  return type;
}

void GraphReader::read_custom_call(Json node) {
  const bool is_wrapped = is_functionalized(target_of(node));
  CustomCall call = call_named(is_wrapped ? wrapped_target_of(node) : target_of(node));
  const std::optional<Json> schema = context_.operators.schema_of(target_of(node));
  const std::vector<Port> ports = ports_of(array(node["outputs"]));
  // Without a schema, mutation shows only in the name, or in a call that has no other purpose.
  const auto is_named = [](const Port& port) { return port.kind != Port::Unnamed; };
  if (is_wrapped || (schema ? bool((*schema)["mutates"])
                            : call.name.ends_with('_') || std::ranges::none_of(ports, is_named)))
    aten::refuse_mutating_operator(call.name);
  if (ports.empty()) unsupported("a custom operator must return a tensor");

  call.has_schema = schema.has_value();
  call.is_from_export = true;
  if (std::string_view out; schema && (*schema)["out_overload"].get(out) == simdjson::SUCCESS)
    call.out_overload = out;
  for (const Json output : array(node["outputs"])) {
    const bool is_list = Tagged(output).tag != "as_tensor";
    if (is_list && ports_of(output).empty())
      unsupported("the custom operator {} returns an empty list, which a .pte cannot hold",
                  call.name);
    call.returns.push_back(is_list ? std::ssize(ports_of(output)) : CustomCall::kOneTensor);
  }
  aten::CustomCallBuilder builder(context_.builder, std::move(call));
  for (const StoredArgument& stored : arguments_in_order(node, schema))
    add_custom_argument(stored, *this, builder);

  const Bindings given = sizes_given_to(node);
  std::vector<TensorType> types;
  types.reserve(ports.size());
  for (const Port& port : ports) types.push_back(custom_result_type(port, given));
  const Values results = std::move(builder).finish(types);
  for (size_t k = 0; k < ports.size(); ++k) define(ports[k].name, results[k]);
}

}  // namespace taper::pt2
