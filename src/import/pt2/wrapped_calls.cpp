// Higher-order operators that take one operator, and call it.
#include "base/check.h"
#include "base/lists.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

// With their arguments.
/// (operator, its arguments by name...). The new values of the written ones follow its results.
constexpr std::string_view kFunctionalized = "higher_order.auto_functionalized";
/// The same, but the written arguments are described as views of `_all_bases`, and the new values
/// are those of the bases.
constexpr std::string_view kFunctionalizedViews = "higher_order.auto_functionalized_v2";
/// (token, operator, its arguments...). The next token precedes its results.
constexpr std::string_view kWithEffects = "higher_order.with_effects";
/// (operator, dtype, its arguments...)
constexpr std::string_view kOutDtype = "higher_order.out_dtype";

/// Removes the copies that end a functionalized call's results, and returns them. The operator's
/// own results come first, and even one that returns nothing lists a None.
template <typename Port>
std::vector<Port> split_off_copies(std::vector<Port>& results, size_t count) {
  require(results.size() > count, "it has too few results");
  return split_off(results, count);
}

/// The member, which the call must have.
const Members::value_type& member_called(const Members& given, std::string_view name) {
  const auto found = given.find(name);
  require(found != given.end(), "it lacks the argument {}", name);
  return *found;
}

}  // namespace

bool is_functionalized(std::string_view target) {
  return target == kFunctionalized || target == kFunctionalizedViews;
}

bool is_wrapper(std::string_view target) {
  return is_functionalized(target) || target == kWithEffects || target == kOutDtype;
}

void GraphReader::read_wrapped_call(Json node) {
  const std::string_view target = target_of(node);
  if (target == kWithEffects) return read_with_effects(node);
  require(context_.operators.find(wrapped_target_of(node)) != nullptr, "it cannot wrap {}",
          wrapped_target_of(node));
  if (target == kOutDtype) return read_out_dtype(node);
  if (target == kFunctionalized) return read_functionalized(node);
  read_functionalized_views(node);
}

void GraphReader::read_functionalized(Json node) {
  const aten::Operator& op = *context_.operators.find(wrapped_target_of(node));
  const Members given = arguments_of(node, op, 1);
  std::vector<std::string_view> names;
  for (const aten::Formal& formal : op.signature().formals)
    if (formal.written) names.push_back(formal.name);
  std::vector<Port> results = ports_of(array(node["outputs"]));
  const std::vector<Port> copies = split_off_copies(results, names.size());

  std::map<std::string_view, Port> written;
  for (size_t k = 0; k < names.size(); ++k) {
    define(copies[k].name, value_of(argument(member_called(given, names[k]).second)));
    written.emplace(names[k], copies[k]);
  }
  read_call(given, op, std::move(results), written);
}

void GraphReader::read_functionalized_views(Json node) {
  const aten::Operator& op = *context_.operators.find(wrapped_target_of(node));
  const Members given = arguments_of(node, op, 1);
  const std::vector<Port> bases = ports_of(member_called(given, "_all_bases").second);
  std::vector<Port> results = ports_of(array(node["outputs"]));
  const std::vector<Port> copies = split_off_copies(results, bases.size());
  for (size_t k = 0; k < bases.size(); ++k) define(copies[k].name, value_of(read(bases[k])));

  std::map<std::string_view, Port> written;
  for (const aten::Formal& formal : op.signature().formals) {
    if (!formal.written) continue;
    const auto key = [&](std::string_view field) {
      return fmt::format("_{}_{}", formal.name, field);
    };
    const auto part = [&](std::string_view field) {
      return argument(member_called(given, key(field)).second);
    };
    // The view has no name in the graph, so it goes by that of the argument that locates it.
    const auto& [name, index] = member_called(given, key("base_index"));
    const uint64_t base = index["as_int"];
    require(base < copies.size(), "base {} does not exist", base);
    Builder& builder = context_.builder;
    Alias view = tensor(copies[base].name);
    if (given.contains(key("size"))) {
      view = context_.operators.strided_view(
          context_.memory, view, unpack(builder, part("size"), aten::As<Shape>{}),
          unpack(builder, part("stride"), aten::As<Shape>{}),
          unpack(builder, part("storage_offset"), aten::As<Size>{}));
    } else if (given.contains(key("slice_dim"))) {
      const std::vector<Argument> arguments = {
          read(copies[base]), part("slice_dim"), part("slice_start"), part("slice_end"), {Size(1)}};
      view = context_.memory.view_of(
          view, context_.operators.find("aten.slice.Tensor")->apply(builder, arguments)[0]);
    }
    bind(name, std::move(view));
    types_.insert_or_assign(name, recorded_type(copies[base].name));
    written.emplace(formal.name, Port{Port::Tensor, name, {}});
  }
  read_call(given, op, std::move(results), written);
}

void GraphReader::read_with_effects(Json node) {
  std::vector<Port> ports = ports_of(array(node["outputs"]));
  bind(first_of(ports).name, tensor(first_of(ports_of(argument_at(node, 0))).name));
  if (is_ignored(wrapped_target_of(node))) return;
  ports.erase(ports.begin());
  const aten::Operator& op = *context_.operators.find(wrapped_target_of(node));
  read_call(arguments_of(node, op, 2), op, std::move(ports));
}

/// The tensors are promoted together with the dtype, and the result is then converted to it.
void GraphReader::read_out_dtype(Json node) {
  const aten::Operator& op = *context_.operators.find(wrapped_target_of(node));
  const Members given = arguments_of(node, op, 2);
  const DType dtype = dtype_from_code(argument_at(node, 1)["as_scalar_type"]);
  Builder& builder = context_.builder;
  std::vector<Argument> arguments;
  std::vector<aten::Operand> operands = {cast(iota(builder, 1), dtype)};
  for (const aten::Formal& formal : op.signature().formals) {
    const auto found = given.find(formal.name);
    arguments.push_back(found != given.end() ? argument(found->second)
                                             : aten::default_argument(formal));
    if (!arguments.back().is_none() &&
        (formal.type.starts_with("Tensor") || formal.type == "Scalar"))
      operands.push_back(unpack(builder, arguments.back(), aten::As<aten::Operand>{}));
  }
  const DType promoted = aten::result_type(operands);
  for (Argument& each : arguments)
    if (const auto* value = each.as<Value>()) each = {cast(*value, promoted)};
  define(first_of(ports_of(array(node["outputs"]))),
         cast(first_of(op.apply(builder, arguments)), dtype));
}

}  // namespace taper::pt2
