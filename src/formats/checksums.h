// The checksums in the .pte and .ptd files that taper writes, where no other reader looks.
//
//   byte 56          a mark: "taperXH1", and the number of bytes that are covered
//   after those      the XXH3 of each MiB of them, seeded with its number
//   after that       the mark again
//
// A file with neither mark is another writer's. The marks lie at opposite ends, so damage that
// hides one leaves the other to tell.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "base/atomic_file.h"
#include "base/memory.h"

namespace taper {

struct ChecksumMark {
  static constexpr int64_t kOffset = 56;

  std::array<char, 8> magic = {'t', 'a', 'p', 'e', 'r', 'X', 'H', '1'};
  uint64_t covered_bytes = 0;

  bool operator==(const ChecksumMark&) const = default;
};

/// Calls `write`, which must write the whole file with the mark in its place. Then appends the
/// rest.
void write_with_checksums(AtomicFile& file, const ChecksumMark& mark,
                          const std::function<void()>& write);

/// Throws if the file has checksums, and the part of it does not match them.
void verify_checksums(const Bytes& file, const Bytes& part);
inline void verify_checksums(const Bytes& file) { verify_checksums(file, file); }

}  // namespace taper
