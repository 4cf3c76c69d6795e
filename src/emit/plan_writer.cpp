#include "emit/plan_writer.h"

#include "base/encodings.h"
#include "base/integers.h"
#include "base/layout.h"

namespace taper::emit {
namespace {

constexpr int64_t kArena = 1;
constexpr int64_t kTensorAlignment = 16;
/// The compiler refuses an arena far smaller. The cap lets planning get there without overflow.
constexpr double kMostPlannedBytes = 0x1p48;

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

ValueId PlanWriter::add_list(const std::vector<ValueId>& integers) {
  const auto [entry, is_new] = integer_lists_.try_emplace(integers);
  if (is_new) entry->second = add_value(pte::IntList{integers});
  return entry->second;
}

ValueId PlanWriter::add_none() {
  if (none_ < 0) none_ = add_value({});
  return none_;
}

ValueId PlanWriter::add_constant(pte::TensorValue constant, std::string name) {
  const ValueId id = add_value(std::move(constant));
  note_value(method_.source.values[MethodSource::kOutsideDelegates], id, {}, std::move(name));
  return id;
}

ValueId PlanWriter::add_tensor(const TensorType& type) {
  const ValueId id = add_value(declare_tensor(type));
  note_value(method_.source.values[MethodSource::kOutsideDelegates], id, type.shape);
  return id;
}

ValueId PlanWriter::add_planned(const TensorType& type) {
  const ValueId id = add_tensor(type);
  buffer_of_[id] = buffers_.size();
  double bytes = element_size(type.dtype);
  for (const int64_t size : tensor(id).sizes) bytes *= static_cast<double>(size);
  if (bytes > method_.largest_tensor.bytes)
    method_.largest_tensor = {.type = type, .bytes = bytes, .instruction = now()};
  buffers_.push_back({static_cast<int64_t>(std::min(bytes, kMostPlannedBytes)), now(), now()});
  return id;
}

ValueId PlanWriter::add_state(const pte::TensorValue& state) {
  const ValueId id = add_planned({pte::dtype_from_code(state.dtype_code), to_shape(state.sizes)});
  tensor(id) = state;
  buffers_.back() = {state.allocation ? 0 : buffers_.back().bytes, 0, INT64_MAX};
  if (state.allocation) placed_[buffer_of_[id]] = *state.allocation;
  return id;
}

ValueId PlanWriter::add_view(const TensorType& type, ValueId base) {
  const ValueId id = add_tensor(type);
  if (is_planned(base)) buffer_of_[id] = buffer_of_.at(base);
  if (!is_fixed(type.shape)) without_address_.insert(id);
  return id;
}

ValueId PlanWriter::add_retyped(DType dtype, ValueId base) {
  pte::TensorValue other = tensor(base);
  const bool splits_pairs = pte::is_complex_code(other.dtype_code);
  if (splits_pairs) other.sizes.push_back(2);
  if (is_complex(dtype)) other.sizes.pop_back();
  other.dtype_code = pte::dtype_code(dtype);
  other.dim_order = identity_order(std::ssize(other.sizes));
  const ValueId id = add_value(other);
  buffer_of_[id] = buffer_of_.at(base);
  if (!other.is_dynamic) return id;

  std::vector<ValueId> sizes;
  for (int64_t axis = 0; axis < std::ssize(other.sizes) - (splits_pairs ? 1 : 0); ++axis) {
    sizes.push_back(add_value(int64_t{0}));
    call("aten::sym_size.int", {base, add_integer(axis), sizes.back()}, {});
  }
  if (splits_pairs) sizes.push_back(add_integer(2));
  call(std::string(pte::kResizeOperator), {add_list(sizes), add_none(), id, id}, {});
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

/// ExecuTorch has no assertion, but `nonzero` fails where its out, being static, cannot shrink.
ValueId PlanWriter::check(ValueId flag, const std::string& message, const Origins& origins) {
  const ValueId position = add_planned({DType::Int64, {1, 1}});
  method_.source.check_messages[now()] = message;
  call("aten::nonzero.out", {flag, position, position}, origins);
  return position;
}

void PlanWriter::call_delegate(DelegateCall call, std::vector<ValueId> arguments) {
  pte::Plan& plan = method_.plan;
  for (const ValueId id : arguments) keep_alive(id);
  for (int64_t handle = 0; handle < std::ssize(call.origins); ++handle)
    method_.source.delegated_origins[{now(), handle}] = call.origins[handle];
  method_.source.values[now()] = std::move(call.values);
  if (call.outline) add_outline(std::move(*call.outline));
  plan.instructions.push_back(
      {pte::Instruction::Delegate, std::ssize(plan.delegates), std::move(arguments)});
  plan.delegates.push_back(std::move(call.delegate));
  method_.source.origins.emplace_back();
}

void PlanWriter::add_outline(Outline outline) {
  for (int64_t handle = 0; const Outline::Value& value : outline.values) {
    if (value.is_computed()) method_.source.delegated_origins[{now(), handle}] = value.origins;
    note_value(method_.source.values[now()], handle++, value.shape, value.name);
  }
  method_.source.outlines[now()] = std::move(outline);
}

int64_t PlanWriter::jump_unless(ValueId condition, const Origins& origins) {
  keep_alive(condition);
  method_.plan.instructions.push_back({pte::Instruction::JumpIfFalse, 0, {condition}});
  method_.source.origins.push_back(origins);
  return now() - 1;
}

void PlanWriter::jump_back(int64_t start, const Origins& origins) {
  const int64_t back = jump(origins);
  method_.plan.instructions[back].target = start;
  for (Lifetime& buffer : buffers_) {
    if (buffer.first < start && buffer.last >= start) buffer.last = std::max(buffer.last, back);
  }
}

EmittedMethod PlanWriter::finish(std::vector<ValueId> inputs, std::vector<ValueId> outputs) && {
  pte::Plan& plan = method_.plan;
  for (const ValueId id : outputs) keep_alive(id);
  const MemoryPlan memory = plan_memory(buffers_, kTensorAlignment);
  for (const auto& [id, buffer] : buffer_of_) {
    if (without_address_.contains(id)) continue;
    tensor(id).allocation = placed_.contains(buffer)
                                ? placed_[buffer]
                                : pte::Allocation{kArena, memory.offsets[buffer]};
  }
  // ExecuTorch refuses a tensor in an arena of no bytes, even an empty one.
  plan.arena_bytes = {0, std::max(memory.bytes, kTensorAlignment)};
  plan.inputs = std::move(inputs);
  plan.outputs = std::move(outputs);
  return std::move(method_);
}

}  // namespace taper::emit
