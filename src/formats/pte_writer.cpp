// Stock's runtime dereferences absent fields, so empty vectors and strings are all written out.
#include "base/integers.h"
#include "base/overloaded.h"
#include "formats/program_generated.h"
#include "formats/pte.h"

namespace taper::pte {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

/// Stock's alignment for segments. Tensors get `kAlignment`, so that kernels can read them in
/// place.
constexpr int64_t kSegmentAlignment = 128;

template <typename To, typename From>
Offset<flatbuffers::Vector<To>> numbers(FlatBufferBuilder& out, const std::vector<From>& items) {
  for (const From item : items) {
    if (static_cast<From>(static_cast<To>(item)) != item)
      unsupported("the number {} is too large for a .pte", item);
  }
  return out.CreateVector(std::vector<To>(items.begin(), items.end()));
}

template <typename Item>
auto tables(FlatBufferBuilder& out, const std::vector<Item>& items, const auto& write_item) {
  std::vector<decltype(write_item(out, items[0]))> offsets;
  offsets.reserve(items.size());
  for (const Item& item : items) offsets.push_back(write_item(out, item));
  return out.CreateVector(offsets);
}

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
    extra = fb::CreateExtraTensorInfo(out, 0, out.CreateString(tensor.name));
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
  require(instruction.kind == Instruction::Kernel, "only kernel calls can be written");
  const auto call = fb::CreateKernelCall(out, static_cast<int32_t>(instruction.target),
                                         numbers<int32_t>(out, instruction.arguments));
  return fb::CreateInstruction(out, fb::InstructionArguments::KernelCall, call.Union());
}

Offset<fb::Operator> write_operator(FlatBufferBuilder& out, const std::string& name) {
  const size_t dot = name.find('.');
  const auto base = out.CreateString(name.substr(0, dot));
  return fb::CreateOperator(out, base,
                            out.CreateString(dot == std::string::npos ? "" : name.substr(dot + 1)));
}

// Each part is made in a statement of its own, so that the bytes do not depend on the compiler's
// order of evaluating arguments.
Offset<fb::ExecutionPlan> write_plan(FlatBufferBuilder& out, const Plan& plan) {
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
  const auto delegates = no_tables<fb::BackendDelegate>(out);
  return fb::CreateExecutionPlan(out, name, trees, values, inputs, outputs, chains, operators,
                                 delegates, out.CreateVector(plan.arena_bytes));
}

/// Lays data out in segments, and then writes it.
class Segments {
 public:
  struct Added {
    uint32_t index;
    Dims offsets;
  };

  Added add(std::span<const PendingData> entries) {
    const int64_t begin = round_up(size_, kSegmentAlignment);
    Added added{static_cast<uint32_t>(ranges_.size()), {}};
    size_ = begin;
    for (const PendingData& entry : entries) {
      const int64_t position = round_up(size_, kAlignment);
      added.offsets.push_back(position - begin);
      placed_.emplace_back(position, &entry);
      size_ = position + entry.size;
    }
    ranges_.push_back({begin, size_});
    return added;
  }

  const std::vector<Interval>& ranges() const { return ranges_; }
  int64_t size() const { return size_; }

  void write(AtomicFile& file, int64_t base) const {
    for (const auto& [position, entry] : placed_) {
      file.pad_to(base + position);
      if (entry->size > 0) entry->write(file);
    }
  }

 private:
  std::vector<Interval> ranges_;
  std::vector<std::pair<int64_t, const PendingData*>> placed_;
  int64_t size_ = 0;
};

}  // namespace

void write(const PendingProgram& program, AtomicFile& file) {
  FlatBufferBuilder out;
  out.ForceDefaults(true);  // Or else -0.0 would be dropped as equal to the default.
  Segments segments;
  const auto write_table = [&](const std::vector<PendingData>& entries) {
    const Segments::Added added = segments.add(entries);
    return fb::CreateSubsegmentOffsets(out, added.index, numbers<uint64_t>(out, added.offsets));
  };
  const auto plans = tables(out, program.plans, write_plan);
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

  // The header is spliced in after the identifier. All other offsets are relative, so only the
  // root's changes.
  ExtendedHeader header{.program_bytes = out.GetSize() + sizeof(header)};
  const int64_t base = round_up(static_cast<int64_t>(header.program_bytes), kSegmentAlignment);
  header.segment_base = base;
  header.segment_bytes = segments.size();
  uint8_t* bytes = out.GetBufferPointer();
  flatbuffers::WriteScalar<uint32_t>(bytes,
                                     flatbuffers::ReadScalar<uint32_t>(bytes) + sizeof(header));
  file.write(bytes, ExtendedHeader::kOffset);
  file.write(&header, sizeof(header));
  file.write(bytes + ExtendedHeader::kOffset, out.GetSize() - ExtendedHeader::kOffset);
  segments.write(file, base);
}

}  // namespace taper::pte
