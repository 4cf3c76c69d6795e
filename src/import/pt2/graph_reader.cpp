#include "import/pt2/graph_reader.h"

#include <algorithm>

#include "aten/custom_operator.h"
#include "aten/numbers.h"
#include "base/check.h"
#include "graph/limits.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

constexpr std::string_view kInnerTensor = "export.access_subclass_inner_tensor.default";

/// Ignored operators check or compute types that the graph already fixes, or only mark places for a
/// profiler.
bool is_ignored(std::string_view target) {
  return target == "aten._assert_tensor_metadata.default" ||
         target == "aten.promote_types.default" || target.starts_with("aten.result_type.") ||
         target.starts_with("profiler.");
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
      target_of(node) == kFunctionalized ? wrapped_target_of(node) : target_of(node);
  return text_of(node["target"]).starts_with("torch.ops.") &&
         std::ranges::count(target, '.') == 2 &&
         aten::is_custom_namespace(target.substr(0, target.find('.'))) && find(target) == nullptr;
}

std::optional<Json> Operators::schema_of(std::string_view target) const {
  const auto found = schemas_.find(target);
  return found == schemas_.end() ? std::nullopt : std::optional(found->second);
}

bool Operators::collect_missing(Json graph, aten::MissingOperators& missing) {
  bool may_decompose = false;
  for (const Json node : array(graph["nodes"])) {
    const bool is_wrapped = target_of(node) == kFunctionalized;
    const std::string_view target = is_wrapped ? wrapped_target_of(node) : target_of(node);
    const bool needs_rule = is_wrapped || (!is_ignored(target) && !is_layout_query(target) &&
                                           python_name(target).empty() && target != kInnerTensor &&
                                           !GraphReader::is_higher_order(target));
    if (needs_rule && find(target) == nullptr && !is_custom(node)) {
      missing.add(std::string(target), origins_of(node));
      may_decompose |= target.starts_with("aten.") || target.starts_with("torch._functorch.");
    }
    for (const Json input : array(node["inputs"])) {
      if (const Tagged tagged(input["arg"]); tagged.tag == "as_graph")
        may_decompose |= collect_missing(tagged.value["graph"], missing);
    }
  }
  return may_decompose;
}

void Operators::require_all(Json graph) {
  require_few_calls(static_cast<int64_t>(array(graph["nodes"]).size()));
  aten::MissingOperators missing;
  const bool may_decompose = collect_missing(graph, missing);
  try {
    missing.throw_if_any();
  } catch (const Error& error) {
    if (!may_decompose) throw;
    throw Error(error.kind(), error.message(), "",
                error.help() + "; run_decompositions() may do that for you");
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
  if (outer == subclasses_.end()) unsupported("its argument is no weight of the model");
  std::string path =
      fmt::format("{}.{}", outer->second, text_of(node["inputs"].at(1)["arg"]["as_string"]));
  const std::string_view name = node["outputs"].at(0)["as_tensor"]["name"];
  const auto stored = context_.stored.find(path);
  if (stored == context_.stored.end()) return bind_unreadable(name, std::move(path));
  define({Port::Tensor, name, {}}, context_.builder.constant(stored->second.tensor));
}

const Alias& GraphReader::define(std::string_view name, Value value) {
  const Layout layout = meta(name).layout;
  std::optional<Dims> order = layout.order();
  if (layout.offset != 0 || layout.rank() != value.rank() || !layout.is_dense(*order))
    order.reset();
  bind(name, context_.memory.allocate(value, std::move(order)));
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
  for (const Json node : array(graph_["nodes"])) {
    const Origins origins = origins_of(node, instruction_);
    context_.builder.set_origins(origins);
    try {
      read_node(node);
    } catch (const Error& error) {
      // An error from inside a body already names its own operator.
      if (!error.location().empty()) throw;
      throw located(with_context(error, fmt::format("cannot take {}", origins[0]->op)), origins);
    }
    instruction_ += count_instructions(node);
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
  if (target == kFunctionalized) return read_functionalized(node);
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
  read_call(node, *context_.operators.find(target), ports_of(array(node["outputs"])));
}

}  // namespace taper::pt2
