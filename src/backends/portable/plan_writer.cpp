#include "backends/portable/plan_writer.h"

#include "base/layout.h"

namespace taper::portable {
namespace {

constexpr int64_t kArena = 1;
constexpr int64_t kTensorAlignment = 16;

}  // namespace

using pte::ValueId;

ValueId PlanWriter::add_value(pte::Value value) {
  method_.plan.values.push_back(std::move(value));
  return std::ssize(method_.plan.values) - 1;
}

ValueId PlanWriter::add_integer(int64_t number) {
  const auto [entry, is_new] = integers_.try_emplace(number);
  if (is_new) entry->second = add_value(number);
  return entry->second;
}

ValueId PlanWriter::add_integers(const Dims& numbers) {
  const auto [entry, is_new] = integer_lists_.try_emplace(numbers);
  if (is_new) {
    pte::IntList list;
    for (const int64_t number : numbers) list.items.push_back(add_integer(number));
    entry->second = add_value(std::move(list));
  }
  return entry->second;
}

ValueId PlanWriter::add_none() {
  if (none_ < 0) none_ = add_value({});
  return none_;
}

ValueId PlanWriter::add_constant(const TensorType& type, int64_t data) {
  return add_tensor(type, data);
}

ValueId PlanWriter::add_tensor(const TensorType& type, int64_t data) {
  return add_value(pte::TensorValue{.dtype_code = pte::dtype_code(type.dtype),
                                    .sizes = fixed_dims(type.shape),
                                    .dim_order = identity_order(type.rank()),
                                    .data = data});
}

ValueId PlanWriter::add_planned(const TensorType& type) {
  const ValueId id = add_tensor(type, 0);
  buffer_of_[id] = buffers_.size();
  buffers_.push_back({byte_count(type), now(), now()});
  return id;
}

ValueId PlanWriter::add_state(const TensorType& type, const std::string& name, int64_t data) {
  const ValueId id = add_planned(type);
  buffers_.back().first = 0;
  buffers_.back().last = INT64_MAX;
  auto& tensor = std::get<pte::TensorValue>(method_.plan.values[id]);
  tensor.name = name;
  tensor.data = data;
  return id;
}

ValueId PlanWriter::add_view(const TensorType& type, ValueId base) {
  const ValueId id = add_tensor(type, 0);
  buffer_of_[id] = buffer_of_.at(base);
  return id;
}

void PlanWriter::keep_alive(ValueId id) {
  if (const auto found = buffer_of_.find(id); found != buffer_of_.end()) {
    buffers_[found->second].last = std::max(buffers_[found->second].last, now());
  }
}

void PlanWriter::call(const std::string& op, std::vector<ValueId> arguments,
                      const Origins& origins) {
  pte::Plan& plan = method_.plan;
  for (const ValueId id : arguments) {
    keep_alive(id);
    if (const auto* list = std::get_if<pte::TensorList>(&plan.values[id])) {
      for (const ValueId item : list->items) keep_alive(item);
    }
  }
  const int64_t index = std::ranges::find(plan.operators, op) - plan.operators.begin();
  if (index == std::ssize(plan.operators)) plan.operators.push_back(op);
  plan.instructions.push_back({pte::Instruction::Kernel, index, std::move(arguments)});
  method_.source.origins.push_back(origins);
}

EmittedMethod PlanWriter::finish(std::vector<ValueId> inputs, std::vector<ValueId> outputs) && {
  pte::Plan& plan = method_.plan;
  for (const ValueId id : outputs) keep_alive(id);
  const MemoryPlan memory = plan_memory(buffers_, kTensorAlignment);
  for (const auto& [id, buffer] : buffer_of_) {
    std::get<pte::TensorValue>(plan.values[id]).allocation = {kArena, memory.offsets[buffer]};
  }
  // Stock refuses a tensor in an arena of no bytes, even an empty one.
  plan.arena_bytes = {0, std::max(memory.bytes, kTensorAlignment)};
  plan.inputs = std::move(inputs);
  plan.outputs = std::move(outputs);
  return std::move(method_);
}

}  // namespace taper::portable
