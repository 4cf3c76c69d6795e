#include "formats/pte_dataflow.h"

#include <algorithm>
#include <set>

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

}  // namespace taper::pte
