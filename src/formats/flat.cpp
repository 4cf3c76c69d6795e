#include "formats/flat.h"

#include "formats/checksums.h"

namespace taper::flat {
namespace {

static_assert(ChecksumMark::kOffset + sizeof(ChecksumMark) == kHeaderOffset + kSplicedBytes);

constexpr int64_t kSectionAlignment = 16;
/// ExecuTorch's alignment for segments. Tensors get `kAlignment`, so that kernels can read them in
/// place.
constexpr int64_t kSegmentAlignment = 128;

}  // namespace

Bytes aligned(const Bytes& bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0) return bytes;
  const std::shared_ptr<std::byte> copy = allocate(bytes.size());
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return {{copy.get(), static_cast<size_t>(bytes.size())}, copy};
}

bool has_payload_header(const Bytes& payload, const Magic& magic) {
  return payload.size() >= kHeaderOffset &&
         std::memcmp(payload.data() + offsetof(PayloadHeader, magic), magic.data(), magic.size()) ==
             0;
}

PayloadSections payload_sections(const Bytes& payload, const Magic& magic) {
  PayloadHeader header;
  require(payload.size() >= int64_t{sizeof(header)}, "it is truncated");
  std::memcpy(&header, payload.data(), sizeof(header));
  require(has_payload_header(payload, magic) && header.length == sizeof(header),
          "its header is damaged");
  return {aligned(payload.slice(header.graph_offset, header.graph_bytes)),
          payload.slice(header.data_offset, header.data_bytes)};
}

flatbuffers::Verifier verifier_for(const Bytes& file, uint64_t bytes) {
  require(bytes <= static_cast<uint64_t>(file.size()), "it is truncated: it has {} of its {} bytes",
          file.size(), bytes);
  require(bytes < FLATBUFFERS_MAX_BUFFER_SIZE, "its header is damaged");
  // A table takes at least 4 bytes, so this limit passes any real file and stops endless ones.
  return {reinterpret_cast<const uint8_t*>(file.data()), static_cast<size_t>(bytes), 64,
          static_cast<flatbuffers::uoffset_t>(bytes / 4)};
}

Segments::Added Segments::add(std::span<const pte::PendingData> entries) {
  const int64_t begin = round_up(size_, kSegmentAlignment);
  Added added{static_cast<uint32_t>(ranges_.size()), {}};
  size_ = begin;
  for (const pte::PendingData& entry : entries) {
    const int64_t position = round_up(size_, kAlignment);
    added.offsets.push_back(position - begin);
    placed_.emplace_back(position, &entry);
    size_ = position + entry.size;
  }
  ranges_.push_back({begin, size_});
  return added;
}

int64_t Segments::base_after(const FlatBufferBuilder& finished) {
  return round_up(finished.GetSize() + kSplicedBytes, kSegmentAlignment);
}

void Segments::write(FlatBufferBuilder& finished, std::span<const std::byte> header,
                     AtomicFile& file) const {
  // All offsets but the root's are relative, so only that one changes with the splice.
  uint8_t* bytes = finished.GetBufferPointer();
  flatbuffers::WriteScalar<uint32_t>(bytes,
                                     flatbuffers::ReadScalar<uint32_t>(bytes) + kSplicedBytes);
  const int64_t base = base_after(finished);
  const ChecksumMark mark{.covered_bytes = static_cast<uint64_t>(base + size_)};
  write_with_checksums(file, mark, [&] {
    file.write(bytes, kHeaderOffset);
    file.write(header.data(), std::ssize(header));
    file.pad_to(ChecksumMark::kOffset);
    file.write(&mark, sizeof(mark));
    file.write(bytes + kHeaderOffset, finished.GetSize() - kHeaderOffset);
    for (const auto& [position, entry] : placed_) {
      file.pad_to(base + position);
      if (entry->size > 0) entry->write(file);
    }
    file.pad_to(base + size_);
  });
}

void append_section(std::string& bytes, const void* section, size_t size) {
  bytes.append(static_cast<const char*>(section), size);
  bytes.resize(round_up(std::ssize(bytes), kSectionAlignment));
}

std::string payload_bytes(const Magic& magic, const FlatBufferBuilder& finished,
                          const std::string& data) {
  PayloadHeader header{
      .magic = magic, .graph_bytes = finished.GetSize(), .data_bytes = data.size()};
  header.graph_offset = round_up(sizeof(header), kSectionAlignment);
  header.data_offset = round_up(header.graph_offset + header.graph_bytes, kSectionAlignment);
  std::string bytes;
  append_section(bytes, &header, sizeof(header));
  append_section(bytes, finished.GetBufferPointer(), finished.GetSize());
  return bytes + data;
}

}  // namespace taper::flat
