#include "formats/etdump.h"

#include "formats/etdump_generated.h"
#include "formats/event_note_generated.h"
#include "formats/flat.h"

namespace taper::etdump {
namespace {

namespace fb = taper::fb::etdump;
using flat::FlatBufferBuilder;

/// Other delegates keep what they like in the same field.
std::optional<Note> read_note(const flatbuffers::Vector<uint8_t>* metadata) {
  if (metadata == nullptr) return std::nullopt;
  const Bytes bytes =
      flat::aligned({std::as_bytes(std::span(metadata->data(), metadata->size())), nullptr});
  flatbuffers::Verifier verifier = flat::verifier_for(bytes, bytes.size());
  if (!fb::VerifyNoteBuffer(verifier)) return std::nullopt;
  const fb::Note& note = *fb::GetNote(bytes.data());
  const auto known = [](double error) { return error >= 0 ? std::optional(error) : std::nullopt; };
  std::optional<Verdict> verdict;
  if (note.verdict() != nullptr)
    verdict = {note.is_right(), flat::text(note.verdict()), known(note.output_error())};
  return Note{.method = flat::text(note.method()),
              .program_hash = note.program_hash(),
              .verdict = std::move(verdict),
              .continues_pass = note.continues_pass(),
              .engine = flat::text(note.engine()),
              .kernel = flat::text(note.kernel()),
              .flops = note.flops(),
              .bytes = note.bytes(),
              .error = known(note.error()),
              .is_first_wrong = note.is_first_wrong(),
              .result = flat::text(note.result()),
              .op = flat::text(note.op()),
              .host_instruction = note.host_instruction(),
              .host_call = flat::text(note.host_call())};
}

Event read_event(const fb::ProfileEvent& event) {
  return {.name = flat::text(event.name()),
          .instruction = event.chain_index() < 0 ? -1 : event.instruction_id(),
          .debug_handle = event.delegate_debug_id_int(),
          .debug_name = flat::text(event.delegate_debug_id_str()),
          .start = event.start_time(),
          .end = event.end_time(),
          .note = read_note(event.delegate_debug_metadata())};
}

flat::Offset<flatbuffers::Vector<uint8_t>> write_note(FlatBufferBuilder& out, const Note& note) {
  FlatBufferBuilder inner;
  fb::FinishNoteBuffer(
      inner, fb::CreateNoteDirect(
                 inner, note.method.c_str(), note.engine.c_str(), note.kernel.c_str(), note.flops,
                 note.bytes, note.error.value_or(-1), note.is_first_wrong, note.result.c_str(),
                 note.program_hash, note.verdict ? note.verdict->text.c_str() : nullptr,
                 note.verdict && note.verdict->is_right, note.continues_pass, note.op.c_str(),
                 note.host_instruction, note.host_call.c_str(),
                 note.verdict ? note.verdict->error.value_or(-1) : -1));
  return out.CreateVector(inner.GetBufferPointer(), inner.GetSize());
}

flat::Offset<fb::Event> write_event(FlatBufferBuilder& out, const Event& event) {
  const auto unless_empty = [&](const std::string& text) {
    return text.empty() ? 0 : out.CreateSharedString(text);
  };
  const auto name = unless_empty(event.name);
  const auto debug_name = unless_empty(event.debug_name);
  const auto note = event.note ? write_note(out, *event.note) : 0;
  // As ExecuTorch does, the runtime's own events have chain -1 and instruction 0.
  const bool is_own = event.name == kCallEvent || event.name == kLoadEvent;
  return fb::CreateEvent(
      out, fb::CreateProfileEvent(out, name, event.instruction < 0 ? -1 : 0,
                                  is_own ? 0 : static_cast<int32_t>(event.instruction),
                                  static_cast<int32_t>(event.debug_handle), debug_name, note,
                                  event.start, event.end));
}

flat::Offset<fb::RunData> write_run(FlatBufferBuilder& out, const Run& run) {
  const auto name = out.CreateSharedString(run.name);
  const auto allocators = out.CreateVector(std::vector<flat::Offset<fb::Allocator>>());
  return fb::CreateRunData(out, name, -1, allocators, flat::tables(out, run.events, write_event));
}

}  // namespace

std::vector<Run> read(const Bytes& file) {
  // The runtime writes a size first. ExecuTorch's Python serializer does not.
  const bool has_size = file.size() >= 12 && fb::ETDumpBufferHasIdentifier(file.data() + 4);
  flatbuffers::Verifier verifier = flat::verifier_for(file, file.size());
  require(
      has_size ? fb::VerifySizePrefixedETDumpBuffer(verifier) : fb::VerifyETDumpBuffer(verifier),
      "it is truncated or damaged");
  const fb::ETDump& dump =
      has_size ? *fb::GetSizePrefixedETDump(file.data()) : *fb::GetETDump(file.data());
  if (dump.version() > 0)
    unsupported("it has format version {}, and taper reads version 0", dump.version());
  const flat::Allowance allowance(file);
  std::vector<Run> runs;
  for (const fb::RunData* stored : flat::tables(dump.run_data())) {
    Run& run = runs.emplace_back(Run{flat::text(stored->name()), {}});
    for (const fb::Event* event : flat::tables(stored->events())) {
      if (event->profile_event() != nullptr)
        run.events.push_back(read_event(*event->profile_event()));
    }
  }
  return runs;
}

std::string serialize(const std::vector<Run>& runs) {
  FlatBufferBuilder out;
  fb::FinishSizePrefixedETDumpBuffer(out,
                                     fb::CreateETDump(out, 0, flat::tables(out, runs, write_run)));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

}  // namespace taper::etdump
