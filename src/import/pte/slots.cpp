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
             Builder& builder)
    : program_(program),
      external_(external),
      plan_(plan),
      builder_(builder),
      written_(plan.values.size()) {}

const pte::TensorValue& Slots::declared(pte::ValueId id) const {
  const auto* tensor = id < 0 ? nullptr : std::get_if<pte::TensorValue>(&plan_.values[id]);
  if (tensor == nullptr) invalid("value {} is not a tensor", id);
  return *tensor;
}

TensorType Slots::declared_type(pte::ValueId id) const {
  TensorType type{pte::dtype_from_code(declared(id).dtype_code), to_shape(declared(id).sizes)};
  if (pte::is_complex_code(declared(id).dtype_code)) type.shape.emplace_back(2);
  return type;
}

bool Slots::is_address_written(pte::ValueId id) const {
  const std::optional<pte::Allocation>& place = declared(id).allocation;
  return place && latest_.contains(*place);
}

Argument Slots::as_argument(pte::ValueId id, Value value) const {
  if (pte::is_complex_code(declared(id).dtype_code)) return {aten::Complex{value}};
  return {value};
}

const ptd::Entry<Bytes>& Slots::external(const std::string& name) const {
  const auto found = external_.find(name);
  if (found == external_.end()) {
    throw Error(
        ErrorKind::InvalidArgument,
        fmt::format("the weight '{}' is {}", name,
                    external_.empty() ? "in a separate file" : "not in the files of weights"),
        "", "pass the .ptd that was written with this program to --weights");
  }
  return found->second;
}

const Bytes& Slots::named_data(const std::string& key) const {
  const auto found = program_.named_data.find(key);
  return found != program_.named_data.end() ? found->second : external(key).data;
}

Tensor Slots::stored_data(pte::ValueId id) const {
  const pte::TensorValue& tensor = declared(id);
  if (tensor.is_external) {
    const auto& [data, layout] = external(tensor.name);
    require(!layout || (layout->dtype_code == tensor.dtype_code && layout->sizes == tensor.sizes &&
                        layout->dim_order == tensor.dim_order),
            "the weight '{}' has another type in the file of weights", tensor.name);
    return pte::view_data(tensor, data);
  }
  if (tensor.data == 0) {
    const TensorType type = declared_type(id);
    return broadcast_zero(type.dtype, fixed_dims(type.shape));
  }
  const std::vector<Bytes>& table =
      tensor.allocation ? program_.initial_values : program_.constants;
  require(tensor.data < std::ssize(table), "the data of value {} does not exist", id);
  return pte::view_data(tensor, table[tensor.data]);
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
        return as_argument(id, has_data ? builder_.constant(stored_data(id)) : view_by_address(id));
      },
  };
  return std::visit(readers, plan_.values[id]);
}

Value Slots::read_tensor(pte::ValueId id) const {
  const Argument held = read(id);
  const auto* complex = held.as<aten::Complex>();
  return complex != nullptr ? complex->pairs : unpack(builder_, held, aten::As<Value>{});
}

Value Slots::view_by_address(pte::ValueId id) const {
  const pte::TensorValue& view = declared(id);
  const auto found = view.allocation ? latest_.find(*view.allocation) : latest_.end();
  require(found != latest_.end(), "value {} is read before anything writes it", id);
  const pte::TensorValue& base = declared(found->second.slot);
  require(base.dtype_code == view.dtype_code, "value {} is a view of another dtype", id);
  // It stands for a `view_copy`, which goes by logical order whatever the two dimension orders are.
  return reshape(found->second.value, declared_type(id).shape);
}

void Slots::write_as(DType dtype, pte::ValueId id, Value value) {
  const pte::TensorValue& tensor = declared(id);
  const TensorType type = declared_type(id);
  if (pte::is_complex_code(tensor.dtype_code)) value = aten::as_pairs(value, type.rank() - 1);
  if (value.rank() != type.rank() ||
      (!tensor.is_dynamic &&
       !std::ranges::equal(value.shape(), type.shape, std::not_fn(never_equal)))) {
    invalid("the result is {}, but the program expects {}", to_string(value.node().type),
            to_string(type));
  }
  value = cast(tensor.is_dynamic ? value : reshape(value, type.shape), dtype);
  set(id, as_argument(id, value));
  if (!tensor.allocation || product(tensor.sizes) == 0) return;
  const auto [entry, is_new] = latest_.try_emplace(*tensor.allocation, Write{value, id});
  const std::optional<Write> before = is_new ? std::nullopt : std::optional(entry->second);
  entry->second = {value, id};
  undo_.emplace_back([this, place = entry->first, before] {
    latest_.erase(place);
    if (before) latest_.emplace(place, *before);
  });
}

void Slots::update(pte::ValueId id, Value value) {
  const std::optional<pte::Allocation>& place = declared(id).allocation;
  if (place && latest_.contains(*place)) set(latest_.at(*place).slot, std::nullopt);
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
