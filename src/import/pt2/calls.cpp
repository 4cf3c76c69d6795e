// Calls of operators: their arguments, and which memory their results share.
#include <algorithm>

#include "aten/outcome.h"
#include "base/check.h"
#include "base/elements.h"
#include "import/pt2/graph_reader.h"

namespace taper::pt2 {
namespace {

using aten::Argument;
using simdjson::dom::array;

void for_each_castable(std::vector<Argument>& arguments,
                       const std::function<void(Value&)>& action) {
  for (Argument& argument : arguments) {
    if (auto* items = std::get_if<std::vector<Argument>>(&argument.value))
      for_each_castable(*items, action);
    auto* tensor = std::get_if<Value>(&argument.value);
    if (tensor != nullptr && is_float(tensor->dtype()) && tensor->dtype() != DType::Float64)
      action(*tensor);
  }
}

/// The graph does not hold autocast's conversions. They show in a result whose dtype is not the one
/// that its arguments promote to.
void autocast(std::vector<Argument>& arguments, DType result) {
  std::vector<aten::Operand> floats;
  for_each_castable(arguments, [&](Value& tensor) { floats.emplace_back(tensor); });
  if (!is_float(result) || aten::result_type(floats) == result) return;
  for_each_castable(arguments, [&](Value& tensor) { tensor = cast(tensor, result); });
}

bool is_reshape(std::string_view name) {
  return name == "reshape" || name == "reshape_as" || name == "flatten";
}

}  // namespace

struct GraphReader::Call {
  const aten::Operator& op;
  std::vector<Argument> arguments = {};
  /// The tensor that a view would be of, or "". Where the first argument is a list, its members.
  std::string_view self = {};
  std::vector<Port> members = {};
  /// The tensors that are written and returned, and those that are only written.
  std::vector<std::string_view> written = {};
  std::vector<std::string_view> written_aside = {};

  /// The number of arguments if there is none of that name.
  size_t position_of(std::string_view name) const {
    const std::vector<aten::Formal>& formals = op.signature().formals;
    return std::ranges::find(formals, name, &aten::Formal::name) - formals.begin();
  }

  /// Whether the result has memory of its own, whatever the strides.
  bool must_copy(Builder& builder, const TensorMeta& from, const TensorMeta& to) const {
    const size_t copy = position_of("copy");
    return from.dtype != to.dtype || from.is_complex != to.is_complex ||
           (copy < arguments.size() && unpack(builder, arguments[copy], aten::As<bool>{}));
  }
};

Members GraphReader::arguments_of(Json node, const aten::Operator& op, size_t first) {
  const std::vector<aten::Formal>& formals = op.signature().formals;
  Members arguments;
  for (size_t k = 0; const Json input : array(node["inputs"])) {
    if (const std::string_view name = input["name"]; !name.empty()) {
      arguments[name] = input["arg"];
    } else if (k >= first) {
      require(k - first < formals.size(), "it has too many arguments");
      arguments[formals[k - first].name] = input["arg"];
    }
    ++k;
  }
  return arguments;
}

void GraphReader::read_call(const Members& given, const aten::Operator& op, std::vector<Port> ports,
                            const std::map<std::string_view, Port>& replaced) {
  Call call{op};
  for (size_t k = 0; const aten::Formal& formal : op.signature().formals) {
    std::vector<Port> passed;
    if (replaced.contains(formal.name)) {
      passed = {replaced.at(formal.name)};
      call.arguments.push_back(read(passed[0]));
    } else if (given.contains(formal.name)) {
      passed = ports_of(given.at(formal.name));
      call.arguments.push_back(argument(given.at(formal.name)));
    } else {
      call.arguments.push_back(aten::default_argument(formal));
    }
    if (k == 0 && formal.type == "Tensor[]") call.members = passed;
    if (passed.size() == 1 && passed[0].kind == Port::Tensor) {
      if (call.self.empty()) call.self = passed[0].name;
      if (formal.written) {
        (is_written_aside(op.signature(), k) ? call.written_aside : call.written)
            .push_back(passed[0].name);
      }
    } else if (formal.written) {
      unsupported("it changes its argument '{}', a list of tensors, in place", formal.name);
    }
    ++k;
  }

  const std::string_view name = op.functional().base_name();
  if (name.starts_with("as_strided")) address_storage(call);
  // torchvision has export assume that nms keeps two boxes or more, and nothing depends on that.
  if (name == "torchvision::nms") {
    const Json count = recorded_type(first_of(ports).name)["sizes"].at(0);
    spurious_assertions_.push_back(fmt::format("expression {} >= 2 ", SymbolTable::name_of(count)));
  }
  const auto is_spurious = [&](const std::string& text) {
    return unpack(context_.builder, call.arguments[1], aten::As<std::string>{}).find(text) !=
           std::string::npos;
  };
  if (name == "_assert_scalar" && std::ranges::any_of(spurious_assertions_, is_spurious)) return;
  // Norms keep their float32 parameters beside a 16-bit input.
  if (autocasts_ && !ports.empty() && ports[0].kind == Port::Tensor && !name.ends_with("_norm"))
    autocast(call.arguments, meta(ports[0].name).dtype);

  Values results =
      op.apply(context_.builder, call.arguments,
               call.written.empty() ? std::nullopt : std::optional(meta(call.written[0]).dtype));
  if (results.empty() && ports.size() == 1 && ports[0].kind == Port::Unnamed) ports.clear();
  const Values aside = take_written_aside(op.signature(), results, ports.size());
  require(results.size() == ports.size(), "it has {} results, where the file records {}",
          results.size(), ports.size());
  for (size_t k = 0; k < aside.size(); ++k) {
    const Alias& target = tensor(call.written_aside.at(k));
    if (aside[k] != context_.memory.read(target)) context_.memory.write(target, aside[k]);
  }
  for (size_t k = 0; k < ports.size(); ++k) {
    try {
      store_result(call, k, ports[k], results[k]);
    } catch (const Error& error) {
      // Results that serve only gradients have shapes that depend on whether those are wanted.
      if (k == 0 || k < call.written.size()) throw;
      unavailable_.emplace(ports[k].name, located(error, context_.builder.origins()));
    }
  }
}

/// The rules for `as_strided` take a contiguous tensor that starts its storage.
void GraphReader::address_storage(Call& call) const {
  const Layout layout = meta(call.self).layout;
  if (call.op.signature().base_name() == "as_strided" ||
      call.op.signature().base_name() == "as_strided_copy") {
    call.arguments[0] = {context_.memory.read_storage(tensor(call.self))};
    if (Argument& offset = call.arguments.at(call.position_of("storage_offset")); offset.is_none())
      offset = {context_.symbols.evaluate(recorded_type(call.self)["storage_offset"])};
  } else if (!layout.is_contiguous() || layout.offset != 0) {
    throw Error(ErrorKind::Unsupported,
                fmt::format("its argument '{}' is a strided view", call.self), "",
                "clone the tensor first");
  }
}

void GraphReader::store_result(const Call& call, size_t index, const Port& port, Value result) {
  if (port.kind != Port::Tensor) return define(port, result);
  const Json recorded = recorded_type(port.name);
  const bool is_written = index < call.written.size();
  result = aten::as_held(result, real_dtype(recorded["dtype"]));
  if (is_written) result = cast(result, dtype_from_code(recorded["dtype"]));
  const auto rank = static_cast<int64_t>(array(recorded["sizes"]).size());
  const std::string_view name = call.op.functional().base_name();
  if (is_complex_code(recorded["dtype"])) {
    if (call.op.functional().name == "view.dtype" && rank > 0)
      result = unflatten(result, -1, {floor_div(result.size(-1), 2), 2});
    result = aten::as_pairs(result, rank);
  } else if ((name == "to" || name == "_to_copy" || name == "full_like" || name == "new_full") &&
             result.rank() == rank + 1) {
    // A rule cannot tell a complex dtype from that of its parts.
    result = squeeze(slice(result, -1, 0, 1), {-1});
  }
  // This check compares every rule with PyTorch on every model.
  result = context_.symbols.conform(result, recorded);

  if (index < call.members.size() &&
      (name == "broadcast_tensors" || name == "meshgrid" || name.starts_with("atleast_"))) {
    bind(port.name, context_.memory.view_of(tensor(call.members[index].name), result));
  } else if (returns_view(call, port.name, result)) {
    bind(port.name, context_.memory.view_of(tensor(call.self), result));
  } else if (is_written) {
    context_.memory.write(tensor(call.written[index]), result);
    bind(port.name, tensor(call.written[index]));
  } else {
    define(port.name, result);
    link_if_sizes_decide(call, port.name);
  }
}

bool GraphReader::returns_view(const Call& call, std::string_view result_name, Value result) const {
  if (call.self.empty()) return false;
  const aten::Operator& op = call.op;
  const std::string_view name = op.functional().base_name();
  // With one operand and nothing to sum, it only permutes and takes diagonals.
  if (name == "einsum") {
    const Value source = context_.memory.read(tensor(call.self));
    while (result != source && result.node().op.is_view()) result = result.operand(0);
    return result == source || result.as<prim::Gather>() != nullptr;
  }
  // These operators may return a view of their argument, though their signatures hide it.
  const bool hides_view = (name.ends_with("dropout") && name != "native_dropout") ||
                          name == "type_as" || name == "reshape_as" ||
                          name.starts_with("atleast_") || name.starts_with("unsafe_");
  if (!hides_view && !(op.functional().formals[0].aliased && op.signature().formals[0].aliased))
    return false;

  const TensorMeta from = meta(call.self);
  const TensorMeta to = meta(result_name);
  if (is_reshape(name)) {
    // With stand-ins for sizes that depend on data, the counts can differ.
    return from.layout.element_count() == to.layout.element_count()
               ? from.layout.reshape(to.layout.shape).has_value()
               : from.layout.is_contiguous();
  }
  if (name == "ravel") return from.layout.is_contiguous();
  if (name == "to" || name == "type_as" || name == "contiguous")
    return !call.must_copy(context_.builder, from, to) && from.layout.strides == to.layout.strides;
  return true;
}

void GraphReader::link_if_sizes_decide(const Call& call, std::string_view copy_name) {
  const std::string name(call.op.functional().base_name());
  if (!is_reshape(name) && name != "ravel" && name != "contiguous" && name != "to") return;
  const TensorMeta from = meta(call.self);
  const TensorMeta to = meta(copy_name);
  if (call.must_copy(context_.builder, from, to)) return;
  // A complex tensor's value has one more axis.
  const auto shape_of = [&](std::string_view tensor_name, const TensorMeta& recorded) {
    Shape shape = context_.memory.read(tensor(tensor_name)).shape();
    shape.resize(recorded.layout.rank());
    return shape;
  };
  const Shape shape = shape_of(call.self, from);
  if (is_fixed(shape)) return;

  // `to` goes by the strides even of axes of size 1, which operators do not set by any one rule.
  // It never takes those of a contiguous tensor for NHWC.
  const bool is_to = name == "to";
  if (is_to && from.layout.is_contiguous()) return;
  const Dims nesting = from.layout.order();
  const bool has_gaps = !from.layout.is_dense(nesting);
  const std::optional<Shape> strides =
      has_gaps && !is_to ? context_.symbols.strides_of(recorded_type(call.self)) : std::nullopt;
  const bool is_certain = !is_to && (strides || !has_gaps);
  const Dims order = name == "ravel" ? row_major_order(from.layout.rank()) : to.layout.order();
  require(is_reshape(name) || order.size() == shape.size(), "its recorded types disagree");

  const auto layout = [=] {
    return strides ? SymbolicLayout{shape, *strides} : SymbolicLayout::dense(shape, nesting);
  };
  const auto is_view = [=, &builder = context_.builder, new_shape = shape_of(copy_name, to)] {
    const Condition fits = is_reshape(name) ? can_view_as(builder, layout(), new_shape)
                                            : is_dense(builder, layout(), order);
    return is_certain ? fits : both(fits, has_dynamic_one(builder, shape));
  };
  const auto is_doubtful = [=, &builder = context_.builder] {
    if (!is_certain) return Condition(always(builder));
    // Export drops a `contiguous` after a reshape that copied, and it would copy a view with gaps.
    return is_reshape(name)
               ? negated(builder, is_dense(builder, layout(), identity_order(std::ssize(shape))))
               : std::nullopt;
  };
  context_.memory.link(tensor(copy_name), tensor(call.self), {is_view, is_doubtful});
}

void GraphReader::read_layout_query(Json node) {
  const Json recorded = recorded_type(node["inputs"].at(0)["arg"]["as_tensor"]["name"]);
  Json answer = recorded["storage_offset"];
  if (target_of(node) == "aten.sym_stride.int") {
    const array strides = recorded["strides"];
    answer = strides.at(
        wrap_axis(node["inputs"].at(1)["arg"]["as_int"], static_cast<int64_t>(strides.size())));
  }
  const std::string_view name = first_of(ports_of(array(node["outputs"]))).name;
  try {
    bind(name, Argument{context_.symbols.evaluate(answer)});
  } catch (const Error& error) {
    unavailable_.emplace(name, located(error, context_.builder.origins()));
  }
}

}  // namespace taper::pt2
