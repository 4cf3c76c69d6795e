#include "import/pte/vulkan_delegate.h"

#include <algorithm>
#include <cmath>

#include "aten/numbers.h"
#include "aten/outcome.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/overloaded.h"
#include "graph/evaluate.h"
#include "import/pte/operators.h"
#include "import/pte/stored_call.h"

namespace taper {
namespace {

using aten::Argument;
using vk::ValueId;

/// ExecuTorch's older files share one value among equal numbers, so 1.0 may stand for 1 or for
/// True.
Argument coerced(const Argument& argument, const aten::Formal& formal, DType result) {
  const auto* number = argument.as<double>();
  const bool wants_integer = formal.type.starts_with("int") || formal.type.starts_with("bool") ||
                             (formal.type.starts_with("Scalar") && is_integer(result));
  if (number == nullptr || !wants_integer) return argument;
  const int64_t whole = truncate_to_integer(*number);
  return static_cast<double>(whole) == *number ? Argument{Size(whole)} : argument;
}

}  // namespace

VulkanDelegate::VulkanDelegate(vk::Payload payload, VulkanPrecision precision,
                               const ValueSources& noted, Builder& builder)
    : payload_(std::move(payload)),
      precision_(std::move(precision)),
      noted_(noted),
      builder_(builder),
      operators_(vk::find_operators(payload_)),
      buffers_(vk::find_states(payload_, operators_)) {
  for (const vk::Call& call : payload_.calls) {
    const std::optional<aten::Operator>& op = operators_.at(call.op);
    if (!op) continue;
    const size_t formals = op->signature().formals.size();
    require(call.arguments.size() == formals + 1, "{} has {} arguments, not {}", call.op,
            call.arguments.size() - 1, formals);
  }
}

void VulkanDelegate::list_missing(aten::MissingOperators& missing,
                                  const OriginsOf& origins_of) const {
  for (const vk::Call& call : payload_.calls) {
    if (!operators_.at(call.op) && !aten::is_python_operator(call.op))
      missing.add(call.op, origins_of(call));
  }
}

std::map<ValueId, Tensor> VulkanDelegate::add_states() {
  std::map<ValueId, Tensor> initial_values;
  for (const auto& [id, source] : buffers_) {
    const TensorType type = imported_type(id);
    const Value initial = cast(reshape(constant(source), type.shape), type.dtype);
    initial_values.emplace(id, evaluate_constant(builder_.graph(), initial.id()));
    written_[id] = {builder_.input(type)};
  }
  return initial_values;
}

Values VulkanDelegate::states() const {
  Values values;
  for (const auto& [id, source] : buffers_) values.push_back(*written_.at(id).as<Value>());
  return values;
}

std::vector<Argument> VulkanDelegate::call(const std::vector<Argument>& inputs,
                                           const OriginsOf& origins_of) {
  if (!buffers_.empty() && builder_.is_tracing())
    unsupported("a Vulkan delegate with mutable buffers is called in a branch or a loop");
  std::erase_if(written_, [&](const auto& entry) { return !buffers_.contains(entry.first); });
  for (size_t k = 0; k < inputs.size(); ++k) write(payload_.inputs[k], inputs[k]);
  const Origins outer = builder_.origins();
  for (const vk::Call& inner : payload_.calls) {
    builder_.set_origins(origins_of(inner));
    try {
      execute(inner);
    } catch (const VaryingSize&) {
      throw;
    } catch (const Error& error) {
      throw located(error, builder_.origins());
    }
  }
  builder_.set_origins(outer);
  std::vector<Argument> outputs;
  outputs.reserve(payload_.outputs.size());
  for (const ValueId id : payload_.outputs) outputs.push_back(read(id));
  return outputs;
}

const vk::TensorValue& VulkanDelegate::declared(ValueId id) const {
  const vk::TensorValue* tensor = vk::tensor_at(payload_, id);
  if (tensor == nullptr) invalid("value {} of the Vulkan delegate is not a tensor", id);
  return *tensor;
}

TensorType VulkanDelegate::imported_type(ValueId id) const {
  return {precision_.imported(declared(id).dtype), to_shape(declared(id).sizes)};
}

Value VulkanDelegate::constant(ValueId id) const {
  const vk::TensorValue& tensor = declared(id);
  require(tensor.constant >= 0, "value {} of the Vulkan delegate is read before anything writes it",
          id);
  const Tensor data = payload_.constants[tensor.constant].bytes.as_tensor(
      tensor.staging_dtype, tensor.sizes, Layout::contiguous(tensor.sizes).strides);
  return cast(builder_.constant(data, source_of(noted_, id).name),
              precision_.imported(tensor.dtype));
}

Argument VulkanDelegate::read(ValueId id) const {
  if (const auto found = written_.find(id); found != written_.end()) return found->second;
  const auto list = [](const auto& items, const auto& read_item) {
    std::vector<Argument> arguments;
    arguments.reserve(items.size());
    for (const auto item : items) arguments.push_back(read_item(item));
    return Argument{std::move(arguments)};
  };
  const Overloaded readers{
      [](const auto& plain) { return Argument{plain}; },
      [](int64_t number) { return Argument{Size(number)}; },
      [](vk::SymInt number) { return Argument{Size(number.initial_value)}; },
      [&]<typename T>(const std::vector<T>& literals) {
        using Item = std::conditional_t<std::is_same_v<T, int64_t>, Size, T>;
        return list(literals, [](T item) { return Argument{Item(item)}; });
      },
      [&](const vk::ValueList& values) {
        return list(values.items, [&](ValueId item) { return read(item); });
      },
      [&](const vk::TensorValue& /*tensor*/) { return Argument{constant(id)}; },
  };
  return std::visit(readers, payload_.values[id]);
}

void VulkanDelegate::write(ValueId id, const Argument& argument) {
  if (std::holds_alternative<vk::SymInt>(payload_.values[id])) {
    require(argument.as<std::vector<Argument>>() == nullptr, "a list is given as a number");
    // A tensor gives its first element.
    const auto* tensor = argument.as<Value>();
    written_[id] =
        tensor == nullptr
            ? argument
            : aten::number_in(slice(reshape(*tensor, {element_count(tensor->shape())}), 0, 0, 1));
    return;
  }
  const TensorType room = imported_type(id);
  Value value = unpack(builder_, argument, aten::As<Value>{});
  const auto fits = [](const Size& size, const Size& bound) { return !always_less(bound, size); };
  if (!std::ranges::equal(value.shape(), room.shape, fits)) {
    invalid("a tensor is {}, but the Vulkan delegate expects {}", to_string(value.node().type),
            to_string(room));
  }
  if (buffers_.contains(id)) value = reshape(value, room.shape);
  written_[id] = {cast(value, room.dtype)};
}

void VulkanDelegate::execute(const vk::Call& call) {
  const ValueId result = call.arguments.back();
  if (call.op == vk::kPrepack && buffers_.contains(result)) return;
  std::vector<Argument> arguments;
  for (const ValueId id : std::span(call.arguments).first(call.arguments.size() - 1))
    arguments.push_back(read(id));
  if (const std::optional<aten::Operator>& op = operators_.at(call.op)) {
    call_operator(call, *op, std::move(arguments));
  } else {
    write(result, aten::python_operator(builder_, call.op, arguments));
  }
}

void VulkanDelegate::call_operator(const vk::Call& call, const aten::Operator& op,
                                   std::vector<Argument> arguments) {
  const std::vector<ValueId> targets = vk::results_of(payload_, call);
  if (targets.empty()) return;  // A split of nothing.
  Declared types{{}, {DType::Int64, {}}};
  if (const vk::TensorValue* first = vk::tensor_at(payload_, call.arguments[0]))
    types.first_argument = first->sizes;
  if (!std::holds_alternative<vk::SymInt>(payload_.values[targets[0]]))
    types.first_result = imported_type(targets[0]);

  const aten::Signature& signature = op.signature();
  for (size_t k = 0; k < arguments.size(); ++k) {
    const aten::Formal& formal = signature.formals[k];
    arguments[k] = coerced(arguments[k], formal, types.first_result.dtype);
    // A payload has None for every dtype, and the runtime quantizes only to int8.
    if (formal.name == "target_dtype" || formal.name == "input_dtype") arguments[k] = {DType::Int8};
    if (formal.name == "output_dtype" || formal.name == "zero_point_dtype")
      arguments[k] = {imported_type(targets.back()).dtype};
  }
  Values results = apply_stored(builder_, op, std::move(arguments), types);
  const Values changed = take_written_aside(signature, results, targets.size());
  require(results.size() == targets.size(), "there are {} results, where {} are expected",
          results.size(), targets.size());
  for (size_t k = 0, next = 0; next < changed.size(); ++k) {
    if (is_written_aside(signature, k)) write(call.arguments[k], {changed[next++]});
  }
  if (!signature.formals.empty() && signature.formals[0].written)
    write(call.arguments[0], {results[0]});
  for (size_t k = 0; k < results.size(); ++k) write(targets[k], {results[k]});
}

}  // namespace taper
