#include "lift/slots.h"

#include <cstring>

#include "base/check.h"
#include "base/layout.h"
#include "base/overloaded.h"

namespace taper {

using aten::Argument;

Slots::Slots(const pte::Program& program, const pte::Plan& plan, Builder& builder)
    : program_(program), plan_(plan), builder_(builder), written_(plan.values.size()) {}

const pte::TensorValue& Slots::declared(pte::ValueId id) const {
  const auto* tensor = id < 0 ? nullptr : std::get_if<pte::TensorValue>(&plan_.values[id]);
  if (tensor == nullptr) invalid("value {} is not a tensor", id);
  return *tensor;
}

TensorType Slots::declared_type(pte::ValueId id) const {
  return {pte::dtype_from_code(declared(id).dtype_code), to_shape(declared(id).sizes)};
}

Tensor Slots::stored_data(pte::ValueId id) const {
  const pte::TensorValue& tensor = declared(id);
  const DType dtype = pte::dtype_from_code(tensor.dtype_code);
  if (tensor.is_external)
    unsupported("the weight '{}' is in a separate .ptd file, which is not supported", tensor.name);
  if (tensor.data == 0) {
    Tensor zero(dtype, {});
    std::memset(zero.mutable_data(), 0, zero.byte_count());
    return view_of(zero, {tensor.sizes, Dims(tensor.sizes.size())});
  }
  const std::vector<Bytes>& table =
      tensor.allocation ? program_.initial_values : program_.constants;
  require(tensor.data < std::ssize(table), "the data of value {} does not exist", id);
  return table[tensor.data].as_tensor(dtype, tensor.sizes,
                                      Layout::dense(tensor.sizes, tensor.dim_order).strides);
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
        const bool is_written = tensor.allocation && latest_.contains(*tensor.allocation);
        const bool has_data =
            ((tensor.data != 0 || tensor.is_external) && !is_written) || product(tensor.sizes) == 0;
        return Argument{has_data ? builder_.constant(stored_data(id)) : view_by_address(id)};
      },
  };
  return std::visit(readers, plan_.values[id]);
}

Value Slots::read_tensor(pte::ValueId id) const {
  return unpack(builder_, read(id), aten::As<Value>{});
}

Value Slots::view_by_address(pte::ValueId id) const {
  const pte::TensorValue& view = declared(id);
  const auto found = view.allocation ? latest_.find(*view.allocation) : latest_.end();
  require(found != latest_.end(), "value {} is read before anything writes it", id);
  const pte::TensorValue& base = declared(found->second.slot);
  require(base.dtype_code == view.dtype_code, "value {} is a view of another dtype", id);
  const Value in_memory = permute(found->second.value, base.dim_order);
  return permute(reshape(in_memory, to_shape(permuted(view.sizes, view.dim_order))),
                 inverse_permutation(view.dim_order));
}

void Slots::write(pte::ValueId id, Value value) {
  const pte::TensorValue& tensor = declared(id);
  const TensorType type = declared_type(id);
  if (value.rank() != type.rank() || (!tensor.is_dynamic && value.shape() != type.shape)) {
    invalid("the result is {}, but the program expects {}", to_string(value.node().type),
            to_string(type));
  }
  value = cast(value, type.dtype);
  written_[id] = Argument{value};
  if (tensor.allocation && product(tensor.sizes) > 0)
    latest_.insert_or_assign(*tensor.allocation, Write{value, id});
}

void Slots::update(pte::ValueId id, Value value) {
  const std::optional<pte::Allocation>& place = declared(id).allocation;
  if (place && latest_.contains(*place)) written_[latest_.at(*place).slot].reset();
  write(id, value);
}

void Slots::move(pte::ValueId from, pte::ValueId to) { written_[to] = read(from); }

}  // namespace taper
