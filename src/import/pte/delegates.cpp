#include "import/pte/delegates.h"

#include "base/check.h"
#include "import/pte/stored_call.h"

namespace taper {
namespace {

using pte::Instruction;
using pte::ValueId;

/// Without it, the code for those payloads is never reached, and so is not linked.
#ifdef TAPER_SMALL_IMPORTER
constexpr bool kReadsVulkan = false;
#else
constexpr bool kReadsVulkan = true;
#endif

}  // namespace

Delegates::Delegates(const pte::Plan& plan, const MethodSource& source,
                     const OpenvinoPayloads& payloads, GuessedSizes& guesses, Builder& builder,
                     Slots& slots)
    : plan_(plan),
      source_(source),
      payloads_(payloads),
      guesses_(guesses),
      builder_(builder),
      slots_(slots) {
  for (const pte::Delegate& delegate : plan.delegates) {
    if (delegate.backend == xnn::kBackend || (kReadsVulkan && delegate.backend == vk::kBackend) ||
        delegate.backend == openvino::kBackend)
      continue;
    throw Error(ErrorKind::Unsupported,
                fmt::format("it calls the delegate {}, which is not supported", delegate.backend),
                "", "use the .pt2 that it was made from, or lower it without a partitioner");
  }
  for (const Instruction& call : plan.instructions) {
    if (call.kind != Instruction::Delegate) continue;
    if (plan.delegates[call.target].backend == xnn::kBackend) open_xnnpack(call);
    if (!kReadsVulkan || plan.delegates[call.target].backend != vk::kBackend) continue;
    if (!vulkan_.contains(call.target)) vulkan_.emplace(call.target, open_vulkan(call, builder));
    require_arguments(vulkan_.at(call.target).payload(), call);
  }
}

VulkanDelegate Delegates::open_vulkan(const Instruction& call, Builder& builder) const {
  std::set<DType> boundary;
  for (const ValueId id : call.arguments) {
    if (std::holds_alternative<pte::TensorValue>(plan_.values[id]))
      boundary.insert(slots_.declared_type(id).dtype);
  }
  try {
    vk::Payload payload = vk::read(slots_.payload(plan_.delegates[call.target]));
    for (vk::Constant& constant : payload.constants) {
      if (!constant.key.empty())
        constant.bytes = slots_.named_data(constant.key).slice(0, constant.size);
    }
    VulkanPrecision precision(payload, boundary);
    return {std::move(payload), std::move(precision),
            noted_values(source_, &call - plan_.instructions.data()), builder};
  } catch (const Error& error) {
    throw with_context(error, fmt::format("Vulkan delegate {}", call.target));
  }
}

void Delegates::open_xnnpack(const Instruction& call) try {
  if (!xnnpack_.contains(call.target)) {
    const auto named_data = [&](const std::string& key) { return slots_.named_data(key); };
    xnnpack_[call.target] = xnn::read(slots_.payload(plan_.delegates[call.target]), named_data);
  }
  require_arguments(xnnpack_.at(call.target), call);
} catch (const Error& error) {
  throw with_context(error, fmt::format("XNNPACK delegate {}", call.target));
}

Origins Delegates::origins_of(int64_t instruction, std::string_view op,
                              int64_t debug_handle) const {
  const auto known = source_.delegated_origins.find({instruction, debug_handle});
  return placed(known == source_.delegated_origins.end() ? Origins() : known->second, op,
                instruction, debug_handle);
}

VulkanDelegate::OriginsOf Delegates::origins_in(int64_t instruction) const {
  return [this, instruction](const vk::Call& call) {
    return origins_of(instruction, call.op, call.debug_handle);
  };
}

void Delegates::list_missing(int64_t instruction, aten::MissingOperators& missing) const {
  if (const auto found = vulkan_.find(plan_.instructions[instruction].target);
      kReadsVulkan && found != vulkan_.end())
    found->second.list_missing(missing, origins_in(instruction));
}

std::span<const ValueId> Delegates::outputs_of(const Instruction& call) const {
  if (const auto found = payloads_.find(&call - plan_.instructions.data());
      found != payloads_.end())
    return std::span(call.arguments).subspan(found->second->input_count());
  if (xnnpack_.contains(call.target))
    return std::span(call.arguments).last(xnnpack_.at(call.target).outputs.size());
  return std::span(call.arguments).last(vulkan_.at(call.target).output_count());
}

void Delegates::add_states(std::vector<State>& states) {
  if (!kReadsVulkan) return;
  for (auto& [index, delegate] : vulkan_) {
    for (const auto& [id, initial_value] : delegate.add_states())
      states.push_back({fmt::format("{}@delegate{}.{}", plan_.name, index, id), initial_value});
  }
}

void Delegates::add_state_outputs(Values& outputs) const {
  for (const auto& [index, delegate] : vulkan_) {
    for (const Value state : delegate.states()) outputs.push_back(state);
  }
}

void Delegates::execute(int64_t instruction) {
  const Instruction& call = plan_.instructions[instruction];
  if (payloads_.contains(instruction))
    return call_openvino(payloads_.at(instruction), call, builder_, slots_, guesses_);
  if (!kReadsVulkan || xnnpack_.contains(call.target)) {
    return call_xnnpack(xnnpack_.at(call.target), call,
                        std::bind_front(&Delegates::origins_of, this, instruction),
                        noted_values(source_, instruction), builder_, slots_);
  }
  VulkanDelegate& delegate = vulkan_.at(call.target);
  std::vector<aten::Argument> inputs;
  for (const ValueId id : std::span(call.arguments).first(delegate.input_count()))
    inputs.push_back(slots_.read(id));
  const std::vector<aten::Argument> outputs = delegate.call(inputs, origins_in(instruction));
  for (size_t k = 0; const ValueId id : outputs_of(call)) {
    const aten::Argument& output = outputs[k++];
    if (const auto* tensor = output.as<Value>()) {
      slots_.write(id, *tensor);
    } else {
      slots_.write_number(id, output);
    }
  }
}

}  // namespace taper
