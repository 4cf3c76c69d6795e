#include "listing/pte/delegate_call.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/check.h"
#include "base/overloaded.h"
#include "import/pte/vulkan_dataflow.h"
#include "import/pte/xnnpack_delegate.h"
#include "listing/pte/payloads.h"

namespace taper::listing {
namespace {

/// Backends store text, or numbers in binary.
std::string spec_text(const std::string& bytes) {
  const bool is_text = std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; });
  const std::vector<uint8_t> numbers(bytes.begin(), bytes.end());
  return is_text ? bytes : fmt::format("bytes {:02x}", fmt::join(numbers, " "));
}

using Contents = std::variant<std::monostate, xnn::Payload, vk::Payload, Outline>;

/// With the readers and checks of the importer, but weights may be missing.
Contents read_contents(const MethodContext& context, int64_t instruction) {
  const pte::Instruction& call = context.plan.instructions[instruction];
  const pte::Delegate& delegate = context.plan.delegates[call.target];
  const Bytes& stored = context.program.payloads[delegate.payload];
  if (delegate.backend == xnn::kBackend) {
    xnn::Payload payload = xnn::read(stored, [&](const std::string& key) {
      const Bytes* found = pte::find_named_data(context.program, context.external, key);
      return found != nullptr ? *found : Bytes();
    });
    require_arguments(payload, call);
    return payload;
  }
  if (delegate.backend == vk::kBackend) {
    vk::Payload payload = vk::read(stored);
    require_arguments(payload, call);
    return payload;
  }
  const auto outline = context.source.outlines.find(instruction);
  return outline == context.source.outlines.end() ? Contents() : outline->second;
}

}  // namespace

DelegateLister::DelegateLister(const MethodContext& context, Dataflow& values)
    : context_(context), plan_(context.plan), values_(values) {
  for (int64_t index = 0; const pte::Instruction& instruction : plan_.instructions) {
    for (const pte::ValueId argument : instruction.arguments) {
      for (const pte::ValueId id : pte::members_of(plan_, argument)) last_mention_[id] = index;
    }
    if (instruction.kind == pte::Instruction::Kernel && !instruction.arguments.empty() &&
        plan_.operators[instruction.target] == pte::kCopyOperator)
      copied_into_.insert(instruction.arguments[0]);
    ++index;
  }
  for (const pte::ValueId id : plan_.outputs) last_mention_[id] = std::ssize(plan_.instructions);
}

void DelegateLister::add_open(Node node, const auto& payload, bool may_be_skipped) {
  const pte::Instruction& call = plan_.instructions[node.instruction];
  require(payload.outputs.size() <= call.arguments.size(),
          "a delegate is called with too few arguments");
  std::vector<Operand> inputs;
  for (size_t k = 0; k + payload.outputs.size() < call.arguments.size(); ++k) {
    inputs.push_back(values_.read(call.arguments[k], fmt::format("{}.{}", node.name, k)));
    node.arguments.push_back({std::to_string(k), inputs.back().text});
  }
  PayloadEditor editor(context_, context_.graph.add_instruction(std::move(node)));
  for (size_t k = inputs.size();
       const Operand& output : list_payload(payload, call, inputs, editor))
    values_.write(call.arguments[k++], output.sources, may_be_skipped);
}

void DelegateLister::add(Node node, bool may_be_skipped) {
  const pte::Delegate& delegate = plan_.delegates[plan_.instructions[node.instruction].target];
  const Bytes& stored = context_.program.payloads[delegate.payload];
  node.op = delegate.backend;
  node.metadata.push_back({"payload", fmt::format("{} bytes", stored.size())});
  for (const pte::CompileSpec& spec : delegate.specs)
    node.metadata.push_back({spec.key, spec_text(spec.value)});
  context_.ledger.claim(stored, "delegate payloads",
                        fmt::format("{} ({})", context_.qualified(node.name), delegate.backend));
  Contents contents;
  try {
    contents = read_contents(context_, node.instruction);
  } catch (const Error& error) {
    node.metadata.push_back({"unreadable", error.message()});
  }
  const Overloaded listers{
      [&](std::monostate) { add_closed(std::move(node), may_be_skipped); },
      [&](const auto& payload) { add_open(std::move(node), payload, may_be_skipped); },
  };
  std::visit(listers, contents);
}

void DelegateLister::add_closed(Node node, bool may_be_skipped) {
  const Dims& arguments = plan_.instructions[node.instruction].arguments;
  const size_t inputs = count_opaque_inputs(node.instruction);
  const auto outputs = std::span(arguments).subspan(inputs);
  for (size_t k = 0; k < inputs; ++k)
    take(node, std::to_string(k), values_.read(arguments[k], fmt::format("{}.{}", node.name, k)));
  for (const pte::ValueId id : outputs) node.results.push_back(values_.type_of(id));
  const Index added = context_.graph.add_instruction(std::move(node));
  for (int64_t k = 0; k < std::ssize(outputs); ++k)
    values_.write(outputs[k], {{added, k}}, may_be_skipped);
}

/// Only its backend knows where a delegate's inputs end. The last argument is an output, and so are
/// those before it that have no value yet, up to one that looks like a state or a view.
size_t DelegateLister::count_opaque_inputs(int64_t instruction) const {
  const auto is_output = [&](pte::ValueId id) {
    if (pte::tensor_at(plan_, id) == nullptr || values_.has_value(id) || copied_into_.contains(id))
      return false;
    // An output may also take the place of a tensor that is no longer needed.
    const pte::ValueId base = values_.possible_base(id);
    return base < 0 || (values_.was_read(base) &&
                        (last_mention_.at(id) > instruction ||
                         pte::tensor_at(plan_, base)->sizes == pte::tensor_at(plan_, id)->sizes));
  };
  const Dims& arguments = plan_.instructions[instruction].arguments;
  size_t count = std::max<size_t>(arguments.size(), 1) - 1;
  while (count > 0 && is_output(arguments[count - 1])) --count;
  return count;
}

}  // namespace taper::listing
