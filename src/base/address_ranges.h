#pragma once

#include <atomic>
#include <cstddef>
#include <span>

namespace taper {

/// A set of disjoint ranges of memory. It takes no lock, so a signal handler may search it and a
/// fork may interrupt it. Its entries are reused and never freed, so give it static storage.
class AddressRanges {
 public:
  struct Entry;

  /// The result is for `remove`.
  Entry* add(std::span<std::byte> range);
  static void remove(Entry* entry);

  /// The range that holds the address, or an empty one.
  std::span<std::byte> find(const void* address) const;

 private:
  std::atomic<Entry*> first_ = nullptr;
};

}  // namespace taper
