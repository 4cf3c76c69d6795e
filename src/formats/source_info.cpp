#include "formats/source_info.h"

#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "formats/flat.h"
#include "formats/pte.h"
#include "formats/source_info_generated.h"

namespace taper {
namespace {

using flatbuffers::Offset;

constexpr uint32_t kVersion = 1;

Offset<fb::Symbol> write_symbol(flatbuffers::FlatBufferBuilder& out, const std::string& name,
                                Bounds bounds) {
  return fb::CreateSymbol(out, out.CreateString(name), bounds.min, bounds.max);
}

Size read_symbol(const fb::Symbol& stored) {
  return Size::symbol(flat::text(stored.name()), {stored.min(), stored.max()});
}

Offset<fb::Outline> write_outline(flatbuffers::FlatBufferBuilder& out, int64_t instruction,
                                  const Outline& outline) {
  std::vector<Offset<fb::OutlinedValue>> values;
  values.reserve(outline.values.size());
  for (const Outline::Value& value : outline.values) {
    values.push_back(fb::CreateOutlinedValueDirect(
        out, value.op.c_str(), pte::dtype_code(value.dtype), &value.largest, value.varies,
        &value.operands, value.flops, value.bytes));
  }
  return fb::CreateOutlineDirect(out, instruction, &values, &outline.outputs);
}

Outline read_outline(const fb::Outline& stored, const MethodSource& method) {
  Outline outline;
  const auto read_references = [&](const flatbuffers::Vector<int64_t>* numbers) {
    const Dims references = flat::numbers<int64_t>(numbers);
    const auto exists = [&](int64_t k) { return k >= 0 && k < std::ssize(outline.values); };
    require(std::ranges::all_of(references, exists), "the outline of a payload is damaged");
    return references;
  };
  for (const fb::OutlinedValue* value : flat::tables(stored.values())) {
    const auto known = method.delegated_origins.find({stored.instruction(), outline.values.size()});
    outline.values.push_back({flat::text(value->op()), pte::dtype_from_code(value->dtype()),
                              flat::numbers<int64_t>(value->sizes()), value->varies(),
                              read_references(value->operands()), value->flops(), value->bytes(),
                              known == method.delegated_origins.end() ? Origins() : known->second});
  }
  outline.outputs = read_references(stored.outputs());
  return outline;
}

Offset<fb::MethodSource> write_method(flatbuffers::FlatBufferBuilder& out, const std::string& name,
                                      const MethodSource& method) {
  std::vector<Offset<fb::SourceOrigin>> origins;
  std::unordered_map<const Origin*, uint32_t> numbers;
  const auto write_group = [&](const Origins& group) {
    std::vector<uint32_t> indices;
    for (const auto& origin : group) {
      const auto [entry, is_new] = numbers.try_emplace(origin.get(), origins.size());
      indices.push_back(entry->second);
      if (!is_new) continue;
      const auto op = out.CreateSharedString(origin->op);
      const auto file = out.CreateSharedString(origin->file);
      const auto code = out.CreateSharedString(origin->code);
      origins.push_back(fb::CreateSourceOrigin(out, op, file, origin->line, code,
                                               out.CreateSharedString(origin->module)));
    }
    return out.CreateVector(indices);
  };
  std::vector<Offset<fb::InstructionSource>> instructions;
  instructions.reserve(method.origins.size());
  for (const Origins& group : method.origins)
    instructions.push_back(fb::CreateInstructionSource(out, write_group(group)));
  std::vector<Offset<fb::DelegatedSource>> delegated;
  delegated.reserve(method.delegated_origins.size());
  for (const auto& [call, group] : method.delegated_origins)
    delegated.push_back(
        fb::CreateDelegatedSource(out, call.first, call.second, write_group(group)));
  std::vector<Offset<fb::InputSize>> sizes;
  sizes.reserve(method.input_sizes.size());
  for (const auto& [place, size] : method.input_sizes) {
    sizes.push_back(fb::CreateInputSize(out, place.first, place.second,
                                        write_symbol(out, size.symbol, size.bounds), size.factor,
                                        size.offset));
  }
  std::vector<Offset<fb::Effect>> effects;
  effects.reserve(method.unbacked_symbols.size() + method.check_messages.size());
  for (const auto& [at, symbol] : method.unbacked_symbols)
    effects.push_back(
        fb::CreateEffect(out, at, write_symbol(out, symbol.symbol_name(), symbol.bounds())));
  for (const auto& [at, message] : method.check_messages)
    effects.push_back(fb::CreateEffect(out, at, 0, out.CreateSharedString(message)));
  std::vector<Offset<fb::Outline>> outlines;
  outlines.reserve(method.outlines.size());
  for (const auto& [at, outline] : method.outlines)
    outlines.push_back(write_outline(out, at, outline));
  std::vector<Offset<fb::TextInput>> texts;
  texts.reserve(method.text_inputs.size());
  for (const auto& [input, text] : method.text_inputs)
    texts.push_back(fb::CreateTextInput(out, input, out.CreateString(text)));
  std::vector<Offset<fb::CustomCallSource>> custom_calls;
  custom_calls.reserve(method.custom_calls.size());
  for (const auto& [at, call] : method.custom_calls) {
    custom_calls.push_back(
        fb::CreateCustomCallSourceDirect(out, at, call.overload.c_str(), &call.result_shapes));
  }
  std::vector<Offset<fb::CompositeSource>> composites;
  composites.reserve(method.composites.size());
  for (const auto& [at, each] : method.composites) {
    composites.push_back(fb::CreateCompositeSourceDirect(out, at, each.marker.name.c_str(),
                                                         &each.marker.values, &each.operands));
  }
  std::vector<Offset<fb::ValueSource>> values;
  const auto unless_empty = [&](const std::string& text) {
    return text.empty() ? 0 : out.CreateSharedString(text);
  };
  for (const auto& [at, group] : method.values) {
    for (const auto& [id, value] : group) {
      const auto value_name = unless_empty(value.name);
      values.push_back(fb::CreateValueSource(out, static_cast<int32_t>(at), id, value_name,
                                             unless_empty(value.shape)));
    }
  }

  Offset<fb::QuantizationSource> quantization;
  if (const std::optional<Quantization>& note = method.quantization) {
    quantization = fb::CreateQuantizationSourceDirect(
        out, note->format.c_str(), static_cast<uint8_t>(note->activation_bits), note->error);
  }

  const auto stored_name = out.CreateString(name);
  const auto input_names = out.CreateVectorOfStrings(method.input_names);
  const auto stored_origins = out.CreateVector(origins);
  const auto stored_instructions = out.CreateVector(instructions);
  const auto stored_sizes = out.CreateVector(sizes);
  const auto stored_effects = out.CreateVector(effects);
  const auto stored_calls = out.CreateVector(delegated);
  const auto stored_outlines = out.CreateVector(outlines);
  const auto mutated = out.CreateVector(method.mutated_parameters);
  const auto stored_texts = out.CreateVector(texts);
  const auto stored_custom_calls = out.CreateVector(custom_calls);
  const auto output_names = out.CreateVectorOfStrings(method.output_names);
  const auto stored_composites = out.CreateVector(composites);
  const auto stored_values = out.CreateVector(values);
  return fb::CreateMethodSource(out, stored_name, input_names, stored_origins, stored_instructions,
                                stored_sizes, stored_effects, stored_calls, stored_outlines,
                                mutated, stored_texts, stored_custom_calls, method.prologue_length,
                                output_names, stored_composites, quantization, stored_values);
}

MethodSource read_method(const fb::MethodSource& stored) {
  MethodSource method;
  for (const flatbuffers::String* name : *stored.input_names())
    method.input_names.push_back(flat::text(name));
  for (const flatbuffers::String* name : flat::tables(stored.output_names()))
    method.output_names.push_back(flat::text(name));
  method.mutated_parameters = flat::numbers<int64_t>(stored.mutated_parameters());
  for (const fb::TextInput* input : flat::tables(stored.text_inputs()))
    method.text_inputs[input->input()] = flat::text(input->text());
  method.prologue_length = stored.prologue_length();
  Origins all;
  for (const fb::SourceOrigin* origin : *stored.origins()) {
    all.push_back(std::make_shared<Origin>(
        Origin{flat::text(origin->op()), flat::text(origin->file()), origin->line(),
               flat::text(origin->code()), flat::text(origin->module_path())}));
  }
  const auto read_group = [&](const flatbuffers::Vector<uint32_t>* indices) {
    Origins group;
    for (const size_t index : flat::numbers<size_t>(indices)) {
      require(index < all.size(), "its source locations are damaged");
      group.push_back(all[index]);
    }
    return group;
  };
  for (const fb::InstructionSource* instruction : *stored.instructions())
    method.origins.push_back(read_group(instruction->origins()));
  for (const fb::DelegatedSource* call : flat::tables(stored.delegated_calls()))
    method.delegated_origins[{call->instruction(), call->debug_handle()}] =
        read_group(call->origins());
  for (const fb::ValueSource* value : flat::tables(stored.values()))
    method.values[value->instruction()][value->value()] = {flat::text(value->name()),
                                                           flat::text(value->shape())};
  for (const fb::InputSize* size : flat::tables(stored.input_sizes())) {
    const Size symbol = read_symbol(*size->symbol());
    require(size->factor() > 0, "its size ranges are damaged");
    method.input_sizes[{size->input(), size->axis()}] = {symbol.symbol_name(), symbol.bounds(),
                                                         size->factor(), size->offset()};
  }
  for (const fb::Effect* effect : flat::tables(stored.effects())) {
    if (effect->symbol() != nullptr) {
      method.unbacked_symbols[effect->instruction()] = read_symbol(*effect->symbol());
    } else {
      method.check_messages[effect->instruction()] = flat::text(effect->message());
    }
  }
  for (const fb::Outline* outline : flat::tables(stored.outlines()))
    method.outlines[outline->instruction()] = read_outline(*outline, method);
  for (const fb::CustomCallSource* call : flat::tables(stored.custom_calls())) {
    method.custom_calls[call->instruction()] = {flat::text(call->overload()),
                                                flat::numbers<int64_t>(call->result_shapes())};
  }
  for (const fb::CompositeSource* each : flat::tables(stored.composites())) {
    method.composites[each->instruction()] = {
        {flat::text(each->name()), flat::numbers<double>(each->attributes())},
        flat::numbers<int64_t>(each->operands())};
  }
  if (const fb::QuantizationSource* note = stored.quantization()) {
    const Quantization& quantization = method.quantization.emplace(
        Quantization{flat::text(note->format()), note->activation_bits(), note->error()});
    const int64_t bits = quantization.activation_bits;
    require((bits == 8 || bits == 16 || bits == 32) && quantization.error.value_or(0) >= 0,
            "its note on quantization is damaged");
  }
  return method;
}

}  // namespace

std::string serialize(const SourceInfo& info) {
  flatbuffers::FlatBufferBuilder out;
  std::vector<Offset<fb::MethodSource>> methods;
  for (const auto& [name, method] : info) methods.push_back(write_method(out, name, method));
  fb::FinishSourceInfoBuffer(out, fb::CreateSourceInfo(out, kVersion, out.CreateVector(methods)));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

SourceInfo read_source_info(const Bytes& bytes) {
  const Bytes aligned = flat::aligned(bytes);
  flatbuffers::Verifier verifier = flat::verifier_for(aligned, aligned.size());
  require(fb::VerifySourceInfoBuffer(verifier), "its source locations are damaged");
  const flat::Allowance allowance(bytes);
  const fb::SourceInfo& stored = *fb::GetSourceInfo(aligned.data());
  SourceInfo info;
  if (stored.version() > kVersion) return info;
  for (const fb::MethodSource* method : *stored.methods())
    info[flat::text(method->name())] = read_method(*method);
  return info;
}

}  // namespace taper
