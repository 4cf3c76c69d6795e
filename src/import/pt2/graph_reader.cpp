#include "import/pt2/graph_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "aten/custom_operator.h"
#include "aten/numbers.h"
#include "base/check.h"
#include "graph/limits.h"
#include "import/pt2/decompositions.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

constexpr std::string_view kInnerTensor = "export.access_subclass_inner_tensor.default";

/// Whether the target is left by a function transform, such as `torch.func.jvp`.
bool is_transform(std::string_view target) {
  return target.starts_with("torch._functorch.predispatch.") ||
         target == "aten._make_dual.default" || target == "aten._unpack_dual.default";
}

/// Values have no strides, so the answers come from the file.
bool is_layout_query(std::string_view target) {
  return target == "aten.sym_stride.int" || target == "aten.sym_storage_offset.default";
}

/// "floordiv" for "_operator.floordiv", or "" if the target is no such function.
std::string_view python_name(std::string_view target) {
  const std::string_view name = target.substr(target.rfind('.') + 1);
  const bool is_function = target.starts_with("_operator.") || target.starts_with("math.") ||
                           target.starts_with("builtins.") || target.starts_with("torch.");
  return is_function && aten::is_python_operator(name) ? name : "";
}

double number_from(Json stored) {
  if (!stored.is_string()) return stored;
  if (text_of(stored) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return text_of(stored).starts_with('-') ? -kInfinity : kInfinity;
}

}  // namespace

bool is_ignored(std::string_view target) {
  return target == "aten._assert_tensor_metadata.default" ||
         target == "aten.promote_types.default" || target.starts_with("aten.result_type.") ||
         target.starts_with("profiler.") || target == "aten._print.default" ||
         target == "higher_order.print" || target.ends_with(".lazy_load_decompositions");
}

const aten::Operator* Operators::find(std::string_view target) {
  constexpr std::string_view kDefault = ".default";
  const auto [entry, is_new] = known_.try_emplace(target);
  if (const size_t dot = target.find('.'); is_new && dot != std::string_view::npos) {
    std::string_view name = target.substr(dot + 1);
    if (name.ends_with(kDefault)) name.remove_suffix(kDefault.size());
    const std::string_view space = target.substr(0, dot);
    entry->second = aten::Operator::find(space == "aten" ? std::string(name)
                                                         : fmt::format("{}::{}", space, name));
  }
  const std::optional<aten::Operator>& op = entry->second;
  return op ? &*op : nullptr;
}

bool Operators::is_custom(Json node) {
  const std::string_view target =
      is_functionalized(target_of(node)) ? wrapped_target_of(node) : target_of(node);
  return text_of(node["target"]).starts_with("torch.ops.") &&
         std::ranges::count(target, '.') == 2 &&
         aten::is_custom_namespace(target.substr(0, target.find('.'))) && find(target) == nullptr;
}

std::optional<Json> Operators::schema_of(std::string_view target) const {
  const auto found = schemas_.find(target);
  return found == schemas_.end() ? std::nullopt : std::optional(found->second);
}

Alias Operators::strided_view(MemoryModel& memory, const Alias& tensor, const Shape& shape,
                              const Shape& strides, const Size& offset) {
  const auto list_of = [](const Shape& sizes) {
    std::vector<Argument> items;
    items.reserve(sizes.size());
    for (const Size& size : sizes) items.push_back({size});
    return Argument{std::move(items)};
  };
  const Value elements = memory.read_storage(tensor);
  const Values view =
      find("aten.as_strided.default")
          ->apply(elements.builder(), {{elements}, list_of(shape), list_of(strides), {offset}});
  return memory.view_of({tensor.storage}, view[0]);
}

bool Operators::decomposes_into_known(std::string_view target) {
  // Tracing again carries out a transform.
  if (is_transform(target)) return true;
  const std::optional<std::vector<std::string_view>> parts = decomposition_of(target);
  return parts && std::ranges::all_of(*parts, [&](std::string_view part) {
           return is_ignored(part) || find(part) != nullptr;
         });
}

void Operators::collect_missing(Json graph, aten::MissingOperators& missing,
                                std::set<std::string_view>& replaceable) {
  for (const Json node : array(graph["nodes"])) {
    const bool is_wrapped = is_wrapper(target_of(node));
    const std::string_view target = is_wrapped ? wrapped_target_of(node) : target_of(node);
    const bool is_built_in = is_layout_query(target) || !python_name(target).empty() ||
                             target == kInnerTensor || is_vmap_marker(target) ||
                             GraphReader::is_higher_order(target);
    const bool needs_rule = !is_ignored(target) && (is_wrapped || !is_built_in);
    if (needs_rule && find(target) == nullptr && !is_custom(node)) {
      missing.add(std::string(target), origins_of(node));
      if (decomposes_into_known(target)) replaceable.insert(target);
    }
    for (const Json input : array(node["inputs"])) {
      if (const Tagged tagged(input["arg"]); tagged.tag == "as_graph")
        collect_missing(tagged.value["graph"], missing, replaceable);
    }
  }
}

void Operators::require_all(Json graph) {
  require_few_calls(static_cast<int64_t>(array(graph["nodes"]).size()));
  aten::MissingOperators missing;
  std::set<std::string_view> replaceable;
  collect_missing(graph, missing, replaceable);
  try {
    missing.throw_if_any();
  } catch (const Error& error) {
    if (replaceable.empty()) throw;
    throw Error(error.kind(), error.message(), "",
                fmt::format("{}; run_decompositions() does that for {}", error.help(),
                            fmt::join(replaceable, ", ")));
  }
}

GraphReader::GraphReader(Json graph, const ReaderContext& context, bool autocasts)
    : graph_(graph),
      context_(context),
      autocasts_(autocasts),
      types_(members_of(graph["tensor_values"])),
      integers_(members_of(graph["sym_int_values"])) {}

Json GraphReader::recorded_type(std::string_view name) const {
  const auto found = types_.find(name);
  require(found != types_.end(), "the tensor '{}' has no recorded type", name);
  return found->second;
}

const Alias& GraphReader::tensor(std::string_view name) const {
  if (const auto reason = unavailable_.find(name); reason != unavailable_.end())
    throw reason->second;
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "the tensor '{}' is used before it is made", name);
  return found->second;
}

void GraphReader::bind_unreadable(std::string_view name, std::string qualified_name) {
  if (const std::string_view dtype = unsupported_dtype(recorded_type(name)["dtype"]);
      !dtype.empty()) {
    unavailable_.emplace(name, Error(ErrorKind::Unsupported,
                                     fmt::format("'{}' has the dtype {}, which is not supported",
                                                 qualified_name, dtype)));
    return;
  }
  const auto inner = context_.stored.lower_bound(qualified_name + '.');
  require(inner != context_.stored.end() && inner->first.starts_with(qualified_name + '.'),
          "the tensor '{}' is not in the archive", qualified_name);
  unavailable_.emplace(
      name, Error(ErrorKind::Unsupported,
                  fmt::format("'{}' is a tensor subclass, and is used whole", qualified_name), "",
                  "save the program after run_decompositions({})"));
  subclasses_.emplace(name, std::move(qualified_name));
}

void GraphReader::read_inner_tensor(Json node) {
  const auto outer = subclasses_.find(node["inputs"].at(0)["arg"]["as_tensor"]["name"]);
  if (outer == subclasses_.end())
    unsupported("'{}' is no weight of the model",
                text_of(argument_at(node, 0)["as_tensor"]["name"]));
  std::string path =
      fmt::format("{}.{}", outer->second, text_of(node["inputs"].at(1)["arg"]["as_string"]));
  const std::string_view name = node["outputs"].at(0)["as_tensor"]["name"];
  const auto stored = context_.stored.find(path);
  if (stored == context_.stored.end()) return bind_unreadable(name, std::move(path));
  define({Port::Tensor, name, {}}, context_.builder.constant(stored->second.tensor, path));
}

const Alias& GraphReader::define(std::string_view name, Value value) {
  const Layout layout = meta(name).layout;
  std::optional<Dims> order = layout.order();
  if (layout.offset != 0 || layout.rank() != value.rank() || !layout.is_dense(*order))
    order.reset();
  bind(name, context_.memory.allocate(std::string(name), value, std::move(order)));
  return tensor(name);
}

Argument GraphReader::argument(Json stored) const {
  const Tagged tagged(stored);
  const auto read_one = [&](std::string_view tag, Json value) -> Argument {
    if (tag == "as_tensor") return read({Port::Tensor, value["name"], {}});
    if (tag == "as_name") return read({Port::Number, value, {}});
    if (tag == "as_int") return {Size(int64_t(value))};
    if (tag == "as_float") return {number_from(value)};
    if (tag == "as_complex")
      return {std::complex<double>(number_from(value["real"]), number_from(value["imag"]))};
    if (tag == "as_bool") return {bool(value)};
    if (tag == "as_string") return {std::string(text_of(value))};
    if (tag == "as_scalar_type") return {real_dtype(value)};
    if (tag == "as_optional_tensor" || tag.starts_with("as_sym_")) return argument(value);
    if (tag == "as_none" || tag == "as_device" || tag == "as_layout" || tag == "as_memory_format")
      return {};
    unsupported("an argument of the kind '{}' is not supported", tag);
  };
  if (!tagged.tag.ends_with('s')) return read_one(tagged.tag, tagged.value);
  std::vector<Argument> items;
  for (const Json item : array(tagged.value))
    items.push_back(read_one(tagged.tag.substr(0, tagged.tag.size() - 1), item));
  return {std::move(items)};
}

std::vector<GraphReader::Port> GraphReader::ports_of(Json argument) {
  const Tagged tagged(argument);
  if (tagged.tag == "as_tensor") return {{Port::Tensor, tagged.value["name"], {}}};
  if (tagged.tag == "as_name") return {{Port::Number, tagged.value, argument}};
  if (tagged.tag == "as_tensors") {
    std::vector<Port> ports;
    for (const Json item : array(tagged.value)) ports.push_back({Port::Tensor, item["name"], {}});
    return ports;
  }
  if (tagged.tag == "as_tuple" || tagged.tag == "as_sym_ints") return ports_of(array(tagged.value));
  if (tagged.tag.starts_with("as_sym_")) return ports_of(tagged.value);
  return {{Port::Unnamed, "", argument}};
}

std::vector<GraphReader::Port> GraphReader::ports_of(array arguments) {
  std::vector<Port> ports;
  for (const Json argument : arguments)
    std::ranges::copy(ports_of(argument), std::back_inserter(ports));
  return ports;
}

Argument GraphReader::read(const Port& port) const {
  if (port.kind == Port::Unnamed) return argument(port.stored);
  if (port.kind == Port::Tensor) {
    const Value value = context_.memory.read(tensor(port.name));
    const int64_t code = recorded_type(port.name)["dtype"];
    if (is_complex_code(code)) return {aten::Complex{value}};
    return aten::real_tensor(value, real_dtype(code));
  }
  if (const auto reason = unavailable_.find(port.name); reason != unavailable_.end())
    throw reason->second;
  const auto found = numbers_.find(port.name);
  require(found != numbers_.end(), "the number '{}' is used before it is made", port.name);
  return found->second;
}

Value GraphReader::value_of(const Argument& argument) const {
  return aten::held_value(context_.builder, argument);
}

void GraphReader::define(const Port& port, Value value) {
  if (port.kind == Port::Tensor)
    define(port.name, context_.symbols.conform(value, recorded_type(port.name)));
  if (port.kind != Port::Number) return;
  std::string symbol;
  if (const auto recorded = integers_.find(port.name); recorded != integers_.end()) {
    symbol = SymbolTable::name_of(recorded->second);
    value = cast(value, DType::Int64);
  }
  if (symbol.empty()) return bind(port.name, aten::number_in(value));
  bind(port.name, aten::number_in(value, context_.symbols.range_of(symbol), symbol));
}

void GraphReader::read_nodes(int64_t first) {
  instruction_ = first;
  std::vector<Json> nodes;
  for (const Json node : array(graph_["nodes"])) nodes.push_back(node);
  read_sequence(nodes);
}

void GraphReader::read_sequence(std::span<const Json> nodes) {
  while (!nodes.empty()) {
    const Origins origins = origins_of(nodes[0], instruction_);
    context_.builder.set_origins(origins);
    size_t count = 1;
    try {
      if (is_vmap_marker(target_of(nodes[0]))) {
        count = read_vmap(nodes);
      } else {
        read_node(nodes[0]);
      }
    } catch (const Error& error) {
      // An error from inside a body already names its own operator.
      if (!error.location().empty()) throw;
      throw located(with_context(error, fmt::format("cannot take {}", origins[0]->op)), origins);
    }
    for (const Json node : nodes.first(count)) instruction_ += count_instructions(node);
    nodes = nodes.subspan(count);
  }
}

const Error* GraphReader::missing_number(Json node) const {
  for (const Json input : array(node["inputs"])) {
    for (const Port& port : ports_of(Json(input["arg"]))) {
      const auto reason = unavailable_.find(port.name);
      if (port.kind == Port::Number && reason != unavailable_.end()) return &reason->second;
    }
  }
  return nullptr;
}

void GraphReader::read_node(Json node) {
  const std::string_view target = target_of(node);
  if (is_ignored(target)) return;
  if (is_higher_order(target)) return read_higher_order(node);
  if (context_.operators.is_custom(node)) return read_custom_call(node);
  if (is_wrapper(target)) return read_wrapped_call(node);
  if (is_layout_query(target)) return read_layout_query(node);
  if (target == kInnerTensor) return read_inner_tensor(node);
  // Export asserts things about the offsets of views, which mean nothing here.
  if (const Error* reason = unavailable_.empty() ? nullptr : missing_number(node);
      reason != nullptr &&
      (target == "aten._assert_scalar.default" || !python_name(target).empty())) {
    for (const Port& port : ports_of(array(node["outputs"])))
      if (port.kind == Port::Number) unavailable_.emplace(port.name, *reason);
    return;
  }
  if (const std::string_view name = python_name(target); !name.empty()) {
    std::vector<Argument> arguments;
    for (const Json input : array(node["inputs"])) arguments.push_back(argument(input["arg"]));
    const Argument result = aten::python_operator(context_.builder, name, arguments);
    for (const Port& port : ports_of(array(node["outputs"]))) bind(port.name, result);
    return;
  }
  std::vector<Port> results = ports_of(array(node["outputs"]));
  if (!results.empty() && results[0].kind == Port::Tensor) {
    const std::string_view dtype = unsupported_dtype(recorded_type(results[0].name)["dtype"]);
    if (!dtype.empty())
      unsupported("its result '{}' has the dtype {}, which is not supported", results[0].name,
                  dtype);
  }
  const aten::Operator& op = *context_.operators.find(target);
  read_call(arguments_of(node, op), op, std::move(results));
}

}  // namespace taper::pt2
