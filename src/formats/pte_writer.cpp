// ExecuTorch's runtime dereferences absent fields, so empty vectors and strings are all written
// out.
#include "base/overloaded.h"
#include "formats/flat.h"
#include "formats/program_generated.h"
#include "formats/pte.h"

namespace taper::pte {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

using flat::numbers;
using flat::Segments;
using flat::tables;

template <typename Table>
auto no_tables(FlatBufferBuilder& out) {
  return out.CreateVector(std::vector<Offset<Table>>());
}

Offset<fb::Tensor> write_tensor(FlatBufferBuilder& out, const TensorValue& tensor) {
  const auto sizes = numbers<int32_t>(out, tensor.sizes);
  const auto order = numbers<uint8_t>(out, tensor.dim_order);
  Offset<fb::AllocationDetails> allocation;
  if (const auto& place = tensor.allocation) {
    allocation = fb::CreateAllocationDetails(
        out, place->arena, static_cast<uint32_t>(place->offset), place->offset >> 32);
  }
  Offset<fb::ExtraTensorInfo> extra;
  if (!tensor.name.empty())
    extra = fb::CreateExtraTensorInfo(
        out, 0, out.CreateString(tensor.name),
        tensor.is_external ? fb::TensorDataLocation::EXTERNAL : fb::TensorDataLocation::SEGMENT);
  const auto dynamism =
      tensor.is_dynamic ? fb::TensorShapeDynamism::DYNAMIC_BOUND : fb::TensorShapeDynamism::STATIC;
  return fb::CreateTensor(out, tensor.dtype_code, 0, sizes, order, false, tensor.data, allocation,
                          0, dynamism, extra);
}

Offset<fb::EValue> write_value(FlatBufferBuilder& out, const Value& value) {
  const auto tagged = [&]<typename Table>(Offset<Table> table) {
    return fb::CreateEValue(out, fb::KernelTypesTraits<Table>::enum_value, table.Union());
  };
  const Overloaded writers{
      [&](std::monostate) { return tagged(fb::CreateNull(out)); },
      [&](int64_t number) { return tagged(fb::CreateInt(out, number)); },
      [&](bool flag) { return tagged(fb::CreateBool(out, flag)); },
      [&](double number) { return tagged(fb::CreateDouble(out, number)); },
      [&](const std::string& text) {
        return tagged(fb::CreateString(out, out.CreateString(text)));
      },
      [&](const TensorValue& tensor) { return tagged(write_tensor(out, tensor)); },
      [&](const IntList& list) {
        return tagged(fb::CreateIntList(out, out.CreateVector(list.items)));
      },
      [&](const std::vector<double>& list) {
        return tagged(fb::CreateDoubleList(out, out.CreateVector(list)));
      },
      [&](const std::vector<bool>& list) {
        return tagged(fb::CreateBoolList(out, out.CreateVector(list)));
      },
      [&](const TensorList& list) {
        const auto items = numbers<int32_t>(out, list.items);
        return list.is_optional ? tagged(fb::CreateOptionalTensorList(out, items))
                                : tagged(fb::CreateTensorList(out, items));
      },
  };
  return std::visit(writers, value);
}

Offset<fb::Instruction> write_instruction(FlatBufferBuilder& out, const Instruction& instruction) {
  if (instruction.kind == Instruction::JumpIfFalse) {
    const auto jump = fb::CreateJumpFalseCall(out, static_cast<int32_t>(instruction.arguments[0]),
                                              static_cast<int32_t>(instruction.target));
    return fb::CreateInstruction(out, fb::InstructionArguments::JumpFalseCall, jump.Union());
  }
  const auto target = static_cast<int32_t>(instruction.target);
  const auto arguments = numbers<int32_t>(out, instruction.arguments);
  if (instruction.kind == Instruction::Delegate) {
    const auto call = fb::CreateDelegateCall(out, target, arguments);
    return fb::CreateInstruction(out, fb::InstructionArguments::DelegateCall, call.Union());
  }
  require(instruction.kind == Instruction::Kernel, "only calls and jumps can be written");
  const auto call = fb::CreateKernelCall(out, target, arguments);
  return fb::CreateInstruction(out, fb::InstructionArguments::KernelCall, call.Union());
}

Offset<fb::Operator> write_operator(FlatBufferBuilder& out, const std::string& name) {
  const size_t dot = name.find('.');
  const auto base = out.CreateString(name.substr(0, dot));
  return fb::CreateOperator(out, base,
                            out.CreateString(dot == std::string::npos ? "" : name.substr(dot + 1)));
}

Offset<fb::CompileSpec> write_spec(FlatBufferBuilder& out, const CompileSpec& spec) {
  const auto key = out.CreateString(spec.key);
  const std::vector<uint8_t> value(spec.value.begin(), spec.value.end());
  return fb::CreateCompileSpec(out, key, out.CreateVector(value));
}

Offset<fb::BackendDelegate> write_delegate(FlatBufferBuilder& out, const Delegate& delegate,
                                           const Dims& payload_segments) {
  const auto backend = out.CreateString(delegate.backend);
  const auto payload = fb::CreateBackendDelegateDataReference(
      out, fb::DataLocation::SEGMENT, payload_segments.at(delegate.payload));
  return fb::CreateBackendDelegate(out, backend, payload, tables(out, delegate.specs, write_spec));
}

// Each part is made in a statement of its own, so that the bytes do not depend on the compiler's
// order of evaluating arguments.
Offset<fb::ExecutionPlan> write_plan(FlatBufferBuilder& out, const Plan& plan,
                                     const Dims& payload_segments) {
  const auto name = out.CreateString(plan.name);
  const auto input_tree = out.CreateString(plan.input_tree);
  const auto trees =
      fb::CreateContainerMetadata(out, input_tree, out.CreateString(plan.output_tree));
  const auto values = tables(out, plan.values, write_value);
  const auto inputs = numbers<int32_t>(out, plan.inputs);
  const auto outputs = numbers<int32_t>(out, plan.outputs);
  const auto unused = numbers<int32_t>(out, Dims());
  const auto chain =
      fb::CreateChain(out, unused, unused, tables(out, plan.instructions, write_instruction));
  const auto chains = out.CreateVector(&chain, 1);
  const auto operators = tables(out, plan.operators, write_operator);
  const auto delegates =
      tables(out, plan.delegates, [&](FlatBufferBuilder& to, const Delegate& delegate) {
        return write_delegate(to, delegate, payload_segments);
      });
  return fb::CreateExecutionPlan(out, name, trees, values, inputs, outputs, chains, operators,
                                 delegates, out.CreateVector(plan.arena_bytes));
}

}  // namespace

void write(const PendingProgram& program, AtomicFile& file) {
  FlatBufferBuilder out;
  out.ForceDefaults(true);  // Or else -0.0 would be dropped as equal to the default.
  Segments segments;
  const auto write_table = [&](const std::vector<PendingData>& entries) {
    const Segments::Added added = segments.add(entries);
    return fb::CreateSubsegmentOffsets(out, added.index, numbers<uint64_t>(out, added.offsets));
  };
  Dims payload_segments;
  for (const PendingData& payload : program.payloads)
    payload_segments.push_back(segments.add({&payload, 1}).index);
  const auto plans = tables(out, program.plans, [&](FlatBufferBuilder& to, const Plan& plan) {
    return write_plan(to, plan, payload_segments);
  });
  const auto constants = write_table(program.constants);
  std::vector<Offset<fb::SubsegmentOffsets>> initial_values;
  if (program.initial_values.size() > 1)
    initial_values.push_back(write_table(program.initial_values));
  std::vector<Offset<fb::NamedData>> named_data;
  named_data.reserve(program.named_data.size());
  for (const auto& [key, data] : program.named_data) {
    named_data.push_back(
        fb::CreateNamedData(out, out.CreateString(key), segments.add({&data, 1}).index));
  }
  const auto ranges = tables(out, segments.ranges(), [](FlatBufferBuilder& to, Interval range) {
    return fb::CreateDataSegment(to, range.begin, range.size());
  });
  const auto inline_constants = no_tables<fb::Buffer>(out);
  const auto inline_payloads = no_tables<fb::BackendDelegateInlineData>(out);
  const auto initial_tables = out.CreateVector(initial_values);
  fb::FinishProgramBuffer(
      out, fb::CreateProgram(out, 0, plans, inline_constants, inline_payloads, ranges, constants,
                             initial_tables, out.CreateVector(named_data)));

  ExtendedHeader header{.program_bytes = out.GetSize() + uint64_t{flat::kSplicedBytes}};
  header.segment_base = Segments::base_after(out);
  header.segment_bytes = segments.size();
  segments.write(out, std::as_bytes(std::span(&header, 1)), file);
}

}  // namespace taper::pte
