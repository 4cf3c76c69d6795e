#include "formats/pte_dataflow.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/layout.h"

namespace taper::pte {

const TensorValue* tensor_at(const Plan& plan, ValueId id) {
  return id < 0 ? nullptr : std::get_if<TensorValue>(&plan.values[id]);
}

Dims members_of(const Plan& plan, ValueId id) {
  const auto* list = std::get_if<TensorList>(&plan.values[id]);
  Dims ids = list != nullptr ? list->items : Dims{id};
  std::erase(ids, -1);
  return ids;
}

size_t count_kernel_inputs(const Plan& plan, const Instruction& call) {
  const Dims results = members_of(plan, call.arguments.back());
  const std::set<ValueId> returned(results.begin(), results.end());
  const auto is_out = [&](ValueId id) {
    return tensor_at(plan, id) != nullptr && returned.contains(id);
  };
  size_t count = call.arguments.size() - 1;
  while (count > 0 && std::ranges::any_of(members_of(plan, call.arguments[count - 1]), is_out))
    --count;
  return count;
}

bool overwrites(const Plan& plan, const Instruction& instruction) {
  if (instruction.kind != Instruction::Kernel ||
      plan.operators[instruction.target] != kCopyOperator || instruction.arguments.size() < 3)
    return false;
  const TensorValue* to = tensor_at(plan, instruction.arguments[0]);
  const TensorValue* from = tensor_at(plan, instruction.arguments[1]);
  return to != nullptr && from != nullptr && to->sizes == from->sizes;
}

std::optional<Allocation> address_of(const Plan& plan, ValueId id) {
  const TensorValue* tensor = tensor_at(plan, id);
  return tensor != nullptr && product(tensor->sizes) > 0 ? tensor->allocation : std::nullopt;
}

bool is_encoding_of(const TensorValue& encoding, const TensorValue& tensor) {
  Dims sizes = tensor.sizes;
  if (is_complex_code(tensor.dtype_code)) sizes.push_back(2);
  return encoding.sizes == sizes && encoding.dtype_code != tensor.dtype_code &&
         encoding.dtype_code == dtype_code(dtype_from_code(tensor.dtype_code));
}

bool is_shared(const Program& program, const Allocation& address) {
  return program.plans.size() > 1 && address.arena == kSharedArena;
}

bool is_marked_as_state(const Program& program, const TensorValue& tensor) {
  return tensor.allocation &&
         (tensor.data != 0 || !tensor.name.empty() || is_shared(program, *tensor.allocation));
}

const Bytes* find_stored_bytes(const Program& program, const ptd::Weights& external,
                               const TensorValue& tensor) {
  if (tensor.is_external) {
    const auto found = external.find(tensor.name);
    if (found == external.end()) return nullptr;
    const auto& [data, layout] = found->second;
    require(!layout || (layout->dtype_code == tensor.dtype_code && layout->sizes == tensor.sizes &&
                        layout->dim_order == tensor.dim_order),
            "the weight '{}' has another type in the file of weights", tensor.name);
    return &data;
  }
  if (tensor.data == 0) return nullptr;
  const std::vector<Bytes>& table = tensor.allocation ? program.initial_values : program.constants;
  require(tensor.data < std::ssize(table), "the data of a tensor does not exist");
  return &table[tensor.data];
}

const Bytes* find_named_data(const Program& program, const ptd::Weights& external,
                             const std::string& key) {
  if (const auto own = program.named_data.find(key); own != program.named_data.end())
    return &own->second;
  const auto found = external.find(key);
  return found == external.end() ? nullptr : &found->second.data;
}

}  // namespace taper::pte
