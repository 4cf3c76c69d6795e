#include <cstring>

#include "base/check.h"
#include "formats/checksums.h"
#include "formats/flat.h"
#include "formats/program_generated.h"
#include "formats/pte.h"
#include "formats/source_info.h"

namespace taper::pte {
namespace {

using flat::numbers;
using flat::tables;
using flat::text;

TensorValue read_tensor(const fb::Tensor& stored) {
  TensorValue tensor = flat::tensor_layout(stored);
  require(stored.storage_offset() == 0, "a tensor has an impossible layout");
  tensor.is_dynamic = stored.shape_dynamism() != fb::TensorShapeDynamism::STATIC;
  tensor.data = stored.data_buffer_idx();
  if (const fb::AllocationDetails* place = stored.allocation_info()) {
    const uint64_t offset =
        (uint64_t{place->memory_offset_high()} << 32) | place->memory_offset_low();
    tensor.allocation = {place->memory_id(), static_cast<int64_t>(offset)};
  }
  if (const fb::ExtraTensorInfo* extra = stored.extra_tensor_info()) {
    tensor.name = text(extra->fully_qualified_name());
    tensor.is_external = extra->location() == fb::TensorDataLocation::EXTERNAL;
  }
  return tensor;
}

Value read_value(const fb::EValue& value) {
  if (const auto* tensor = value.val_as_Tensor()) return read_tensor(*tensor);
  if (const auto* number = value.val_as_Int()) return number->int_val();
  if (const auto* flag = value.val_as_Bool()) return flag->bool_val();
  if (const auto* number = value.val_as_Double()) return number->double_val();
  if (const auto* string = value.val_as_String()) return text(string->string_val());
  if (const auto* list = value.val_as_IntList()) return IntList{numbers<ValueId>(list->items())};
  if (const auto* list = value.val_as_DoubleList()) return numbers<double>(list->items());
  if (const auto* list = value.val_as_BoolList()) return numbers<bool>(list->items());
  if (const auto* list = value.val_as_TensorList())
    return TensorList{numbers<ValueId>(list->items())};
  if (const auto* list = value.val_as_OptionalTensorList())
    return TensorList{numbers<ValueId>(list->items()), true};
  require(value.val_type() == fb::KernelTypes::Null, "a value is of no known kind");
  return {};
}

Instruction read_instruction(const fb::Instruction& stored) {
  if (const auto* call = stored.instr_args_as_KernelCall())
    return {Instruction::Kernel, call->op_index(), numbers<ValueId>(call->args())};
  if (const auto* call = stored.instr_args_as_DelegateCall())
    return {Instruction::Delegate, call->delegate_index(), numbers<ValueId>(call->args())};
  if (const auto* move = stored.instr_args_as_MoveCall())
    return {Instruction::Move, 0, {move->move_from(), move->move_to()}};
  if (const auto* jump = stored.instr_args_as_JumpFalseCall()) {
    return {Instruction::JumpIfFalse, jump->destination_instruction(), {jump->cond_value_index()}};
  }
  if (const auto* free = stored.instr_args_as_FreeCall())
    return {Instruction::Free, 0, {free->value_index()}};
  invalid("an instruction is of no known kind");
}

void check_indices(const Plan& plan) {
  const auto check = [&](const std::vector<ValueId>& ids, ValueId lowest = 0) {
    for (const ValueId id : ids)
      require(id >= lowest && id < std::ssize(plan.values), "value {} does not exist", id);
  };
  check(plan.inputs);
  check(plan.outputs);
  for (const Value& value : plan.values) {
    if (const auto* list = std::get_if<IntList>(&value)) check(list->items);
    if (const auto* list = std::get_if<TensorList>(&value))
      check(list->items, list->is_optional ? -1 : 0);
  }
  for (const Instruction& instruction : plan.instructions) {
    check(instruction.arguments);
    require(instruction.kind != Instruction::JumpIfFalse ||
                (instruction.target >= 0 && instruction.target <= std::ssize(plan.instructions)),
            "a jump leaves the method");
    if (instruction.kind != Instruction::Kernel && instruction.kind != Instruction::Delegate)
      continue;
    const int64_t count = instruction.kind == Instruction::Kernel ? std::ssize(plan.operators)
                                                                  : std::ssize(plan.delegates);
    require(instruction.target >= 0 && instruction.target < count,
            "operator or delegate {} does not exist", instruction.target);
  }
}

/// Adds a payload to the program, and returns its index.
using PayloadReader = std::function<int64_t(const fb::BackendDelegateDataReference&)>;

Delegate read_delegate(const fb::BackendDelegate& stored, const PayloadReader& read_payload) {
  require(stored.processed() != nullptr, "a delegate has no payload");
  Delegate delegate{text(stored.id()), read_payload(*stored.processed())};
  for (const fb::CompileSpec* spec : tables(stored.compile_specs())) {
    const auto value = numbers<char>(spec->value());
    delegate.specs.push_back({text(spec->key()), {value.begin(), value.end()}});
  }
  return delegate;
}

Plan read_plan(const fb::ExecutionPlan& stored, const PayloadReader& read_payload) {
  Plan plan;
  plan.name = text(stored.name());
  if (const fb::ContainerMetadata* trees = stored.container_meta_type()) {
    plan.input_tree = text(trees->encoded_inp_str());
    plan.output_tree = text(trees->encoded_out_str());
  }
  for (const fb::EValue* value : tables(stored.values())) plan.values.push_back(read_value(*value));
  plan.inputs = numbers<ValueId>(stored.inputs());
  plan.outputs = numbers<ValueId>(stored.outputs());
  for (const fb::Chain* chain : tables(stored.chains())) {
    for (const fb::Instruction* instruction : tables(chain->instructions()))
      plan.instructions.push_back(read_instruction(*instruction));
  }
  for (const fb::Operator* op : tables(stored.operators())) {
    const std::string overload = text(op->overload());
    plan.operators.push_back(text(op->name()) + (overload.empty() ? "" : "." + overload));
  }
  for (const fb::BackendDelegate* delegate : tables(stored.delegates()))
    plan.delegates.push_back(read_delegate(*delegate, read_payload));
  plan.arena_bytes = numbers<int64_t>(stored.non_const_buffer_sizes());
  check_indices(plan);
  return plan;
}

ExtendedHeader read_header(const Bytes& file) {
  ExtendedHeader header;
  if (file.text().substr(flat::kHeaderOffset).starts_with("eh00")) {
    std::memcpy(&header, file.slice(flat::kHeaderOffset, sizeof(header)).data(), sizeof(header));
    if (header.length < sizeof(header)) header.segment_bytes = 0;
  } else {
    header.program_bytes = file.size();
  }
  const auto size = static_cast<uint64_t>(file.size());
  const uint64_t needed =
      std::max(header.program_bytes, header.segment_base + header.segment_bytes);
  require(needed <= size && header.segment_base <= size,
          "it is truncated: it has {} of its {} bytes", size, needed);
  return header;
}

}  // namespace

Program read(const Bytes& file) {
  require(file.size() >= flat::kHeaderOffset, "it is truncated");
  const ExtendedHeader header = read_header(file);
  flatbuffers::Verifier verifier = flat::verifier_for(file, header.program_bytes);
  require(fb::VerifyProgramBuffer(verifier),
          "it is truncated or damaged: its program does not verify");
  const flat::Allowance allowance(file);
  const fb::Program& stored = *fb::GetProgram(file.data());
  if (stored.version() != 0)
    unsupported("it has format version {}, and taper reads version 0", stored.version());

  const auto segments = tables(stored.segments());
  const Bytes after_base = file.slice(header.segment_base, file.size() - header.segment_base);
  const auto segment = [&](size_t index) {
    require(index < segments.size(), "segment {} does not exist", index);
    return after_base.slice(segments[index]->offset(), segments[index]->size());
  };
  const auto read_table = [&](const fb::SubsegmentOffsets* table, std::vector<Bytes>& entries) {
    const auto offsets = numbers<uint64_t>(table == nullptr ? nullptr : table->offsets());
    for (size_t k = 1; k < offsets.size(); ++k) {
      const Bytes whole = segment(table->segment_index());
      entries.push_back(whole.slice(offsets[k], whole.size() - offsets[k]));
    }
  };

  Program program;
  const auto inline_payloads = tables(stored.backend_delegate_data());
  const auto inline_bytes = [&](const flatbuffers::Vector<uint8_t>* data) {
    if (data == nullptr) return Bytes();
    return file.slice(reinterpret_cast<const std::byte*>(data->data()) - file.data(), data->size());
  };
  const auto inline_payload = [&](size_t index) {
    require(index < inline_payloads.size(), "payload {} does not exist", index);
    return inline_bytes(inline_payloads[index]->data());
  };
  const auto read_payload = [&](const fb::BackendDelegateDataReference& place) {
    const bool is_inline = place.location() == fb::DataLocation::INLINE;
    program.payloads.push_back(is_inline ? inline_payload(place.index()) : segment(place.index()));
    return std::ssize(program.payloads) - 1;
  };
  for (const fb::ExecutionPlan* plan : tables(stored.execution_plan()))
    program.plans.push_back(read_plan(*plan, read_payload));
  read_table(stored.constant_segment(), program.constants);
  // Older programs have their constants inline. Entry 0 is a placeholder there too.
  const auto inline_constants = tables(stored.constant_buffer());
  require(program.constants.size() == 1 || inline_constants.size() <= 1,
          "it has constants both inline and in a segment");
  for (size_t k = 1; k < inline_constants.size(); ++k)
    program.constants.push_back(inline_bytes(inline_constants[k]->storage()));
  if (const auto initial = tables(stored.mutable_data_segments()); !initial.empty())
    read_table(initial[0], program.initial_values);
  for (const fb::NamedData* entry : tables(stored.named_data()))
    program.named_data[text(entry->key())] = segment(entry->segment_index());
  return program;
}

void verify_structure(const Bytes& file, const Program& program) {
  verify_checksums(file, file.slice(0, read_header(file).program_bytes));
  for (const Bytes& payload : program.payloads) verify_checksums(file, payload);
  const auto sources = program.named_data.find(std::string(kSourceInfoKey));
  if (sources != program.named_data.end()) verify_checksums(file, sources->second);
}

}  // namespace taper::pte
