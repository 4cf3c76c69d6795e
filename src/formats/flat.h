// What ExecuTorch's containers share: a FlatBuffer, a header spliced into it, and segments of data.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "base/integers.h"
#include "base/layout.h"
#include "formats/allowance.h"
#include "formats/pte.h"

namespace taper::flat {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

/// Where a header goes: after the root's offset and the identifier.
inline constexpr int64_t kHeaderOffset = 8;
/// What taper puts there: the header, zeros, and the mark of the checksums.
inline constexpr int64_t kSplicedBytes = 64;

// Reading. An absent string or vector reads as an empty one.

/// The bytes, or a copy if they are not aligned for a FlatBuffer's widest field.
Bytes aligned(const Bytes& bytes);

/// A verifier for the first `bytes` of a file.
flatbuffers::Verifier verifier_for(const Bytes& file, uint64_t bytes);

inline std::string text(const flatbuffers::String* string) {
  Allowance::spend(string == nullptr ? 0 : string->size());
  return flatbuffers::GetString(string);
}

template <typename To, typename From>
std::vector<To> numbers(const flatbuffers::Vector<From>* vector) {
  Allowance::spend(flatbuffers::VectorLength(vector) * sizeof(To));
  std::vector<To> items;
  for (size_t k = 0; vector != nullptr && k < vector->size(); ++k) {
    From item;  // The verifier does not check that 8-byte items are aligned.
    std::memcpy(&item, vector->Data() + (k * sizeof(From)), sizeof(From));
    items.push_back(static_cast<To>(item));
  }
  return items;
}

template <typename Table>
std::vector<const Table*> tables(const flatbuffers::Vector<Offset<Table>>* vector) {
  Allowance::spend(flatbuffers::VectorLength(vector) * sizeof(void*));
  return vector == nullptr ? std::vector<const Table*>()
                           : std::vector<const Table*>(vector->begin(), vector->end());
}

/// Throws unless the dimension order suits the sizes.
template <typename Table>
pte::TensorValue tensor_layout(const Table& stored) {
  pte::TensorValue tensor{.dtype_code = stored.scalar_type(),
                          .sizes = numbers<int64_t>(stored.sizes()),
                          .dim_order = numbers<int64_t>(stored.dim_order())};
  require(std::ssize(tensor.sizes) <= kMaxRank && tensor.dim_order.size() == tensor.sizes.size() &&
              is_permutation(tensor.dim_order),
          "a tensor has an impossible layout");
  return tensor;
}

// A Vulkan or XNNPACK payload: a header, a FlatBuffer, and the constants that have no name.

using Magic = std::array<char, 4>;

struct [[gnu::packed]] PayloadHeader {
  uint32_t zero = 0;
  Magic magic = {};
  uint16_t length = sizeof(PayloadHeader);
  uint32_t graph_offset = 0;
  uint32_t graph_bytes = 0;
  uint32_t data_offset = 0;
  uint64_t data_bytes = 0;
};

struct PayloadSections {
  Bytes graph;  ///< Aligned.
  Bytes data;
};

bool has_payload_header(const Bytes& payload, const Magic& magic);
PayloadSections payload_sections(const Bytes& payload, const Magic& magic);

/// Pads `bytes` after the section, so that the next is aligned.
void append_section(std::string& bytes, const void* section, size_t size);
std::string payload_bytes(const Magic& magic, const FlatBufferBuilder& finished,
                          const std::string& data);

// Writing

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

/// Lays data out in segments, and then writes it.
class Segments {
 public:
  struct Added {
    uint32_t index;
    Dims offsets;
  };

  /// The entries must outlive this.
  Added add(std::span<const pte::PendingData> entries);
  const std::vector<Interval>& ranges() const { return ranges_; }
  int64_t size() const { return size_; }

  /// Where the segments start in a file with this FlatBuffer.
  static int64_t base_after(const FlatBufferBuilder& finished);
  /// Writes the whole file, with its checksums.
  void write(FlatBufferBuilder& finished, std::span<const std::byte> header,
             AtomicFile& file) const;

 private:
  std::vector<Interval> ranges_;
  std::vector<std::pair<int64_t, const pte::PendingData*>> placed_;
  int64_t size_ = 0;
};

}  // namespace taper::flat
