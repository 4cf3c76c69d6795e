#include "pt2/graph_reader.h"

#include <limits>

#include "base/check.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

/// A `no_grad` or `enable_grad` block: (flag, body, operands...).
constexpr std::string_view kGradRegion = "higher_order.wrap_with_set_grad_enabled";
/// It checks types that the graph already fixes.
constexpr std::string_view kTypeAssertion = "aten._assert_tensor_metadata.default";

double number_from(Json stored) {
  if (!stored.is_string()) return stored;
  if (text_of(stored) == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return text_of(stored).starts_with('-') ? -kInfinity : kInfinity;
}

/// The names of the tensors in a list of arguments. Anything else has an empty name.
std::vector<std::string_view> tensor_names(array arguments) {
  std::vector<std::string_view> names;
  for (const Json argument : arguments) {
    const Tagged tagged(argument);
    if (tagged.tag == "as_tensors") {
      for (const Json item : array(tagged.value)) names.push_back(item["name"]);
    } else {
      names.push_back(tagged.tag == "as_tensor" ? text_of(tagged.value["name"]) : "");
    }
  }
  return names;
}

}  // namespace

const aten::Operator* Operators::find(std::string_view target) {
  constexpr std::string_view kAten = "aten.";
  constexpr std::string_view kDefault = ".default";
  const auto [entry, is_new] = known_.try_emplace(target);
  if (is_new && target.starts_with(kAten)) {
    target.remove_prefix(kAten.size());
    if (target.ends_with(kDefault)) target.remove_suffix(kDefault.size());
    entry->second = aten::Operator::find(target);
  }
  const std::optional<aten::Operator>& op = entry->second;
  return op ? &*op : nullptr;
}

void Operators::collect_missing(Json graph, aten::MissingOperators& missing) {
  for (const Json node : array(graph["nodes"])) {
    const std::string_view target = target_of(node);
    if (target != kGradRegion && target != kTypeAssertion && find(target) == nullptr)
      missing.add(std::string(target), origins_of(node));
    for (const Json input : array(node["inputs"])) {
      if (const Tagged tagged(input["arg"]); tagged.tag == "as_graph")
        collect_missing(tagged.value["graph"], missing);
    }
  }
}

void Operators::require_all(Json graph) {
  aten::MissingOperators missing;
  collect_missing(graph, missing);
  missing.throw_if_any();
}

GraphReader::GraphReader(Json graph, Builder& builder, MemoryModel& memory, Operators& operators)
    : graph_(graph), builder_(builder), memory_(memory), operators_(operators) {
  for (const auto [name, meta] : simdjson::dom::object(graph["tensor_values"]))
    metas_.emplace(name, meta);
}

TensorMeta GraphReader::meta(std::string_view name) const {
  const auto found = metas_.find(name);
  require(found != metas_.end(), "the tensor '{}' has no recorded type", name);
  return TensorMeta(found->second);
}

const Alias& GraphReader::tensor(std::string_view name) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "the tensor '{}' is used before it is made", name);
  return found->second;
}

Argument GraphReader::argument(Json stored) const {
  const Tagged tagged(stored);
  const auto read_one = [&](std::string_view tag, Json value) -> Argument {
    if (tag == "as_tensor") return {memory_.read(tensor(value["name"]))};
    if (tag == "as_int") return {Size(int64_t(value))};
    if (tag == "as_float") return {number_from(value)};
    if (tag == "as_bool") return {bool(value)};
    if (tag == "as_string") return {std::string(text_of(value))};
    if (tag == "as_scalar_type") return {dtype_from_code(value)};
    if (tag == "as_optional_tensor" || tag == "as_sym_int") return argument(value);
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

void GraphReader::read_nodes() {
  for (const Json node : array(graph_["nodes"])) {
    const Origins origins = origins_of(node);
    builder_.set_origins(origins);
    if (origins[0]->op == kGradRegion) inline_region(node);
    try {
      if (const aten::Operator* op = operators_.find(target_of(node))) read_call(node, *op);
    } catch (const Error& error) {
      throw located(with_context(error, fmt::format("cannot take {}", origins[0]->op)), origins);
    }
  }
}

void GraphReader::inline_region(Json node) {
  const Json body = node["inputs"].at(1)["arg"]["as_graph"]["graph"];
  GraphReader inner(body, builder_, memory_, operators_);
  size_t position = 2;
  for (const std::string_view name : tensor_names(body["inputs"])) {
    inner.bind(name, tensor(node["inputs"].at(position++)["arg"]["as_tensor"]["name"]));
  }
  inner.read_nodes();
  const auto results = tensor_names(body["outputs"]);
  const auto names = tensor_names(node["outputs"]);
  for (size_t k = 0; k < std::min(names.size(), results.size()); ++k) {
    if (!names[k].empty()) bind(names[k], inner.tensor(results[k]));
  }
}

void GraphReader::read_call(Json node, const aten::Operator& op) {
  std::map<std::string_view, Json> given;
  for (const Json input : array(node["inputs"])) given[input["name"]] = input["arg"];
  std::vector<Argument> arguments;
  std::vector<std::string_view> written;
  for (const aten::Formal& formal : op.signature().formals) {
    const auto found = given.find(formal.name);
    arguments.push_back(found == given.end() ? aten::default_argument(formal)
                                             : argument(found->second));
    if (formal.written) written.push_back(given[formal.name]["as_tensor"]["name"]);
  }
  std::string_view self;
  if (const auto first = given.find(op.signature().formals[0].name);
      first != given.end() && Tagged(first->second).tag == "as_tensor") {
    self = first->second["as_tensor"]["name"];
  }

  if (op.signature().name == "einsum" && array(given["tensors"]["as_tensors"]).size() == 1)
    self = given["tensors"]["as_tensors"].at(0)["name"];

  const std::vector<std::string_view> names = tensor_names(node["outputs"]);
  require(!names.empty(), "it has no outputs");
  const Values results = op.apply(
      builder_, arguments, written.empty() ? std::nullopt : std::optional(meta(written[0]).dtype));
  require(results.size() == names.size(), "it has {} results, where the file records {}",
          results.size(), names.size());
  for (size_t k = 0; k < names.size(); ++k) {
    if (names[k].empty()) continue;
    const TensorType recorded = meta(names[k]).type();
    const Value result = k < written.size() ? cast(results[k], recorded.dtype) : results[k];
    // This check holds every rule against PyTorch on every model.
    if (result.node().type != recorded) {
      unsupported("taper's result would be {}, where PyTorch's is {}",
                  to_string(result.node().type), to_string(recorded));
    }
    if (returns_view(op, arguments, self, names[k])) {
      bind(names[k], memory_.view_of(tensor(self), result));
    } else if (k < written.size()) {
      memory_.write(tensor(written[k]), result);
      bind(names[k], tensor(written[k]));
    } else {
      bind(names[k], memory_.allocate(result));
    }
  }
}

bool GraphReader::returns_view(const aten::Operator& op, const std::vector<Argument>& arguments,
                               std::string_view self, std::string_view result) const {
  const std::string_view name = op.functional().base_name();
  // With one operand and nothing to sum, it only permutes.
  if (name == "einsum")
    return !self.empty() && meta(self).layout.rank() == meta(result).layout.rank();
  // These return their argument itself when there is nothing to do, though their signatures hide
  // it.
  const bool is_dropout = name.ends_with("dropout");
  if (!is_dropout && name != "type_as" && name != "reshape_as" &&
      !(op.functional().formals[0].aliased && op.signature().formals[0].aliased)) {
    return false;
  }
  const TensorMeta from = meta(self);
  const TensorMeta to = meta(result);
  if (name == "reshape" || name == "reshape_as" || name == "flatten")
    return from.layout.reshape(to.layout.shape).has_value();
  if (name == "to" || name == "type_as" || name == "contiguous") {
    const auto& formals = op.signature().formals;
    const size_t copy = std::ranges::find(formals, "copy", &aten::Formal::name) - formals.begin();
    const bool forced =
        copy < formals.size() && unpack(builder_, arguments[copy], aten::As<bool>{});
    return !forced && from.dtype == to.dtype && from.layout.strides == to.layout.strides;
  }
  return true;
}

}  // namespace taper::pt2
