#include "base/address_ranges.h"

#include <cstdint>

namespace taper {

struct AddressRanges::Entry {
  /// The version counts up through these phases, so a reader can tell that an entry was reused
  /// while it read the range.
  enum Phase : uint8_t { kFree, kFilling, kLive, kPhases };

  std::atomic<uint64_t> version = kFilling;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> length = 0;
  Entry* next = nullptr;

  bool take() {
    uint64_t seen = version;
    return seen % kPhases == kFree && version.compare_exchange_strong(seen, seen + 1);
  }
};

AddressRanges::Entry* AddressRanges::add(std::span<std::byte> range) {
  Entry* entry = first_;
  while (entry != nullptr && !entry->take()) entry = entry->next;
  if (entry == nullptr) {
    entry = new Entry;
    while (!first_.compare_exchange_weak(entry->next, entry)) {
    }
  }
  entry->start = range.data();
  entry->length = range.size();
  ++entry->version;
  return entry;
}

void AddressRanges::remove(Entry* entry) { ++entry->version; }

std::span<std::byte> AddressRanges::find(const void* address) const {
  for (const Entry* entry = first_; entry != nullptr; entry = entry->next) {
    const uint64_t version = entry->version;
    if (version % Entry::kPhases != Entry::kLive) continue;
    std::byte* const start = entry->start;
    const size_t length = entry->length;
    const auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (offset < length && version == entry->version) return {start, length};
  }
  return {};
}

}  // namespace taper
