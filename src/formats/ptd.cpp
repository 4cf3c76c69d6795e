#include "formats/ptd.h"

#include "formats/flat.h"
#include "formats/weights_generated.h"

namespace taper::ptd {
namespace {

namespace fb = taper::fb::ptd;
using flat::Offset;

struct Header {
  static constexpr uint32_t kMagic = 0x31304846;  // "FH01"

  uint32_t magic = kMagic;
  uint32_t length = sizeof(Header);
  /// The FlatBuffer is the file's first `spliced_bytes + flatbuffer_bytes`.
  uint64_t spliced_bytes = flat::kSplicedBytes;
  uint64_t flatbuffer_bytes = 0;
  uint64_t segment_base = 0;
  uint64_t segment_bytes = 0;
};

/// Before 0.7, ExecuTorch gave the same identifier and version to another table, whose fourth field
/// is its segments. Today's has three fields.
[[noreturn]] void reject_index(const Bytes& file, uint64_t index_bytes) {
  flatbuffers::Verifier verifier = flat::verifier_for(file, index_bytes);
  const bool has_root = verifier.VerifyOffset(0) != 0;
  const auto* root = has_root ? flatbuffers::GetRoot<flatbuffers::Table>(file.data()) : nullptr;
  require(has_root && root->VerifyTableStart(verifier) &&
              root->CheckField(flatbuffers::FieldIndexToOffset(3)),
          "it is damaged: its index does not verify");
  throw Error(ErrorKind::Unsupported,
              "it was written by ExecuTorch 0.6 or earlier, whose format is not supported", "",
              "export the program and its weights again with ExecuTorch 0.7 or later");
}

}  // namespace

Weights read(const Bytes& file) {
  Header header;
  require(file.size() >= flat::kHeaderOffset + int64_t{sizeof(header)}, "it is truncated");
  std::memcpy(&header, file.data() + flat::kHeaderOffset, sizeof(header));
  require(header.magic == Header::kMagic, "its header is damaged");
  const auto size = static_cast<uint64_t>(file.size());
  require(header.segment_bytes == 0 ||
              (header.segment_base <= size && header.segment_bytes <= size - header.segment_base),
          "it is truncated: it has {} of its {} bytes", size,
          header.segment_base + header.segment_bytes);
  const uint64_t index_bytes = header.spliced_bytes + header.flatbuffer_bytes;
  flatbuffers::Verifier verifier = flat::verifier_for(file, index_bytes);
  if (!fb::VerifyFlatTensorBuffer(verifier)) reject_index(file, index_bytes);
  const flat::Allowance allowance(file);
  const fb::FlatTensor& stored = *fb::GetFlatTensor(file.data());
  if (stored.version() != 0)
    unsupported("it has format version {}, and taper reads version 0", stored.version());

  const uint64_t base = std::min(header.segment_base, size);
  const Bytes after_base = file.slice(base, size - base);
  const auto segments = flat::tables(stored.segments());
  Weights weights;
  for (const fb::NamedData* named : flat::tables(stored.named_data())) {
    const uint32_t index = named->segment_index();
    require(index < segments.size(), "segment {} does not exist", index);
    Entry<Bytes>& entry = weights[flat::text(named->key())];
    entry.data = after_base.slice(segments[index]->offset(), segments[index]->size());
    if (named->tensor_layout() != nullptr)
      entry.layout = flat::tensor_layout(*named->tensor_layout());
  }
  return weights;
}

void write(const PendingWeights& weights, AtomicFile& file) {
  flat::FlatBufferBuilder out;
  flat::Segments segments;
  std::vector<Offset<fb::NamedData>> named;
  named.reserve(weights.size());
  for (const auto& [key, entry] : weights) {
    Offset<fb::TensorLayout> layout;
    if (const std::optional<pte::TensorValue>& tensor = entry.layout) {
      const auto sizes = flat::numbers<int32_t>(out, tensor->sizes);
      layout = fb::CreateTensorLayout(out, tensor->dtype_code, sizes,
                                      flat::numbers<uint8_t>(out, tensor->dim_order));
    }
    named.push_back(fb::CreateNamedData(out, out.CreateString(key),
                                        segments.add({&entry.data, 1}).index, layout));
  }
  const auto ranges =
      flat::tables(out, segments.ranges(), [](flat::FlatBufferBuilder& to, Interval range) {
        return fb::CreateDataSegment(to, range.begin, range.size());
      });
  fb::FinishFlatTensorBuffer(out, fb::CreateFlatTensor(out, 0, ranges, out.CreateVector(named)));

  Header header{.flatbuffer_bytes = out.GetSize()};
  header.segment_base = flat::Segments::base_after(out);
  header.segment_bytes = segments.size();
  segments.write(out, std::as_bytes(std::span(&header, 1)), file);
}

}  // namespace taper::ptd
