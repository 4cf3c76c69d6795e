#include "import/pte/slots.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "aten/outcome.h"
#include "base/check.h"
#include "base/layout.h"
#include "base/overloaded.h"
#include "formats/zeros.h"

namespace taper {

using aten::Argument;

Slots::Slots(const pte::Program& program, const ptd::Weights& external, const pte::Plan& plan,
             const ValueSources& noted, Builder& builder)
    : program_(program),
      external_(external),
      plan_(plan),
      noted_(noted),
      builder_(builder),
      written_(plan.values.size()),
      latest_(plan) {}

const pte::TensorValue& Slots::declared(pte::ValueId id) const {
  const pte::TensorValue* tensor = pte::tensor_at(plan_, id);
  if (tensor == nullptr) invalid("value {} is not a tensor", id);
  return *tensor;
}

TensorType Slots::declared_type(pte::ValueId id) const try {
  TensorType type{pte::dtype_from_code(declared(id).dtype_code), to_shape(declared(id).sizes)};
  if (pte::is_complex_code(declared(id).dtype_code)) type.shape.emplace_back(2);
  return type;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  const std::string& name = declared(id).name;
  throw with_context(error, name.empty() ? fmt::format("value {}", id) : fmt::format("'{}'", name));
}

Argument Slots::as_argument(pte::ValueId id, Value value) const {
  if (pte::is_complex_code(declared(id).dtype_code)) return {aten::Complex{value}};
  return aten::real_tensor(value, pte::real_dtype(declared(id).dtype_code));
}

void Slots::refuse_missing_weight(const std::string& name) const {
  throw Error(ErrorKind::InvalidArgument,
              fmt::format("the weight '{}' is {}", name,
                          external_.empty() ? "in a separate file" : "not in the files of weights"),
              "", "pass the .ptd that was written with this program to --weights");
}

const Bytes& Slots::named_data(const std::string& key) const {
  const Bytes* bytes = pte::find_named_data(program_, external_, key);
  if (bytes == nullptr) refuse_missing_weight(key);
  return *bytes;
}

Tensor Slots::stored_data(pte::ValueId id) const {
  const pte::TensorValue& tensor = declared(id);
  if (const Bytes* bytes = pte::find_stored_bytes(program_, external_, tensor))
    return pte::view_data(tensor, *bytes);
  if (tensor.is_external) refuse_missing_weight(tensor.name);
  const TensorType type = declared_type(id);
  return broadcast_zero(type.dtype, fixed_dims(type.shape));
}

Argument Slots::read(pte::ValueId id) const {
  if (const std::optional<Argument>& written = written_[id]) return *written;
  const auto list = [](const auto& items, const auto& read_item) {
    std::vector<Argument> arguments;
    arguments.reserve(items.size());
    for (const auto item : items) arguments.push_back(read_item(item));
    return Argument{std::move(arguments)};
  };
  const auto member = [&](pte::ValueId item) {
    if (item < 0) return Argument{};
    const pte::Value& value = plan_.values[item];
    require(!std::holds_alternative<pte::IntList>(value) &&
                !std::holds_alternative<pte::TensorList>(value),
            "a list holds a list");
    return read(item);
  };
  const Overloaded readers{
      [](const auto& plain) { return Argument{plain}; },
      [](int64_t number) { return Argument{Size(number)}; },
      [&](const pte::IntList& ints) { return list(ints.items, member); },
      [&](const pte::TensorList& tensors) { return list(tensors.items, member); },
      [&]<typename T>(const std::vector<T>& literals) {
        return list(literals, [](T item) { return Argument{item}; });
      },
      [&](const pte::TensorValue& tensor) {
        // A view of a state carries the state's initial data too.
        const bool has_data =
            ((tensor.data != 0 || tensor.is_external) && !is_address_written(id)) ||
            product(tensor.sizes) == 0;
        return as_argument(id, has_data
                                   ? builder_.constant(stored_data(id), source_of(noted_, id).name)
                                   : view_by_address(id));
      },
  };
  return std::visit(readers, plan_.values[id]);
}

Value Slots::read_tensor(pte::ValueId id) const { return aten::held_value(builder_, read(id)); }

std::optional<Value> Slots::retyped(pte::ValueId id) const {
  const Write* base = latest_.find(id);
  if (base == nullptr || (!pte::is_encoding_of(declared(id), declared(base->slot)) &&
                          !pte::is_encoding_of(declared(base->slot), declared(id))))
    return std::nullopt;
  return base->value;
}

Value Slots::view_by_address(pte::ValueId id) const {
  const Write* base = latest_.find(id);
  if (base == nullptr) invalid("value {} is read before anything writes it", id);
  require(declared_type(base->slot).dtype == declared_type(id).dtype,
          "value {} is a view of another dtype", id);
  // The view stands for a `view_copy`, which goes by logical order whatever the two dimension
  // orders are.
  return reshape(base->value, declared_type(id).shape);
}

void Slots::write_as(DType dtype, pte::ValueId id, Value value) {
  const pte::TensorValue& tensor = declared(id);
  const TensorType type = declared_type(id);
  if (pte::is_complex_code(tensor.dtype_code)) value = aten::as_pairs(value, type.rank() - 1);
  value = aten::as_held(value, pte::real_dtype(tensor.dtype_code));
  if (value.rank() != type.rank() ||
      (!tensor.is_dynamic &&
       !std::ranges::equal(value.shape(), type.shape, std::not_fn(never_equal)))) {
    invalid("the result is {}, but the program expects {}", to_string(value.node().type),
            to_string(type));
  }
  value = cast(tensor.is_dynamic ? value : reshape(value, type.shape), dtype);
  set(id, as_argument(id, value));
  undo_.emplace_back([this, id, before = latest_.exchange(id, Write{value, id})] {
    latest_.exchange(id, before);
  });
}

void Slots::update(pte::ValueId id, Value value) {
  if (const Write* base = latest_.find(id)) set(base->slot, std::nullopt);
  write(id, value);
}

void Slots::write_number(pte::ValueId id, Argument number) {
  // Lists could otherwise come to hold each other, and double with each instruction.
  require(number.as<std::vector<Argument>>() == nullptr, "value {} is given a list", id);
  set(id, std::move(number));
}

void Slots::move(pte::ValueId from, pte::ValueId to) { write_number(to, read(from)); }

void Slots::set(pte::ValueId id, std::optional<Argument> argument) {
  undo_.emplace_back([this, id, before = std::exchange(written_[id], std::move(argument))] {
    written_[id] = before;
  });
}

void Slots::restore(size_t mark) {
  for (; undo_.size() > mark; undo_.pop_back()) undo_.back()();
}

}  // namespace taper
