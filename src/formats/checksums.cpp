#include "formats/checksums.h"

// An application then has no xxHash to link.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "base/cancellation.h"
#include "base/integers.h"
#include "base/thread_pool.h"

namespace taper {
namespace {

constexpr int64_t kBlockBytes = int64_t{1} << 20;
constexpr int64_t kMarkBytes = sizeof(ChecksumMark);
constexpr int64_t kHashBytes = sizeof(XXH64_hash_t);

class BlockHasher {
 public:
  void add(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      if (filled_ == 0) XXH3_64bits_reset_withSeed(&state_, hashes_.size());
      const int64_t count = std::min<int64_t>(std::ssize(bytes), kBlockBytes - filled_);
      XXH3_64bits_update(&state_, bytes.data(), count);
      bytes = bytes.subspan(count);
      filled_ += count;
      if (filled_ == kBlockBytes) end_block();
    }
  }

  std::vector<XXH64_hash_t> finish() {
    if (filled_ > 0) end_block();
    return hashes_;
  }

 private:
  void end_block() {
    hashes_.push_back(XXH3_64bits_digest(&state_));
    filled_ = 0;
  }

  XXH3_state_t state_ = {};
  int64_t filled_ = 0;
  std::vector<XXH64_hash_t> hashes_;
};

std::optional<ChecksumMark> mark_at(const Bytes& file, int64_t offset) {
  if (offset < 0 || offset > file.size() - kMarkBytes) return std::nullopt;
  ChecksumMark mark;
  std::memcpy(&mark, file.data() + offset, sizeof(mark));
  return mark.magic == ChecksumMark().magic ? std::optional(mark) : std::nullopt;
}

/// A batch at a time, so that few pages are mapped and a cancellation is soon noticed.
void verify_blocks(const Bytes& covered, const std::byte* hashes, Interval blocks) {
  // Fewer blocks do not pay for a thread, and more threads only wait for memory.
  constexpr int64_t kBlocksPerThread = 8;
  constexpr int kMostThreads = 8;
  ThreadPool pool(static_cast<int>(std::clamp<int64_t>(blocks.size() / kBlocksPerThread, 1,
                                                       std::min(available_cores(), kMostThreads))));
  const auto bytes_of_blocks = [&](int64_t first, int64_t count) {
    const int64_t start = first * kBlockBytes;
    return covered.slice(start, std::min(count * kBlockBytes, covered.size() - start));
  };
  std::vector<XXH64_hash_t> found(pool.size() * kBlocksPerThread);
  for (int64_t first = blocks.begin; first < blocks.end; first += std::ssize(found)) {
    poll_cancellation();
    const int64_t count = std::min<int64_t>(std::ssize(found), blocks.end - first);
    pool.for_each(count, [&](int64_t k, int /*thread*/) {
      const Bytes block = bytes_of_blocks(first + k, 1);
      found[k] = XXH3_64bits_withSeed(block.data(), block.size(), first + k);
    });
    for (int64_t k = 0; k < count; ++k) {
      if (std::memcmp(&found[k], hashes + ((first + k) * kHashBytes), kHashBytes) == 0) continue;
      const int64_t start = (first + k) * kBlockBytes;
      reject_damage(fmt::format("it is damaged: bytes {} to {} do not match their checksum", start,
                                start + bytes_of_blocks(first + k, 1).size()));
    }
    // A fault also maps the pages around it, so those of the batch before may have come back.
    const int64_t behind = std::min(first, kBlocksPerThread);
    bytes_of_blocks(first - behind, behind + count).release_pages();
  }
}

}  // namespace

void write_with_checksums(AtomicFile& file, const ChecksumMark& mark,
                          const std::function<void()>& write) {
  const auto hasher = std::make_shared<BlockHasher>();
  file.observe([hasher](std::span<const std::byte> bytes) { hasher->add(bytes); });
  write();
  file.observe({});
  const std::vector<XXH64_hash_t> hashes = hasher->finish();
  file.write(hashes.data(), std::ssize(hashes) * kHashBytes);
  file.write(&mark, kMarkBytes);
}

void verify_checksums(const Bytes& file, const Bytes& part) {
  const std::optional<ChecksumMark> mark = mark_at(file, ChecksumMark::kOffset);
  if (!mark) {
    if (mark_at(file, file.size() - kMarkBytes)) reject_damage("its header is damaged");
    return;
  }
  if (mark->covered_bytes > static_cast<uint64_t>(file.size())) {
    reject_damage(fmt::format("it is truncated: it has {} of its {} bytes", file.size(),
                              mark->covered_bytes));
  }
  const auto covered = static_cast<int64_t>(mark->covered_bytes);
  if (mark_at(file, covered + (ceil_div(covered, kBlockBytes) * kHashBytes)) != mark)
    reject_damage("it is truncated or damaged: its checksums are not where it says");

  const int64_t begin = part.size() == 0 ? 0 : part.data() - file.data();
  const int64_t end = std::min(begin + part.size(), covered);
  verify_blocks(file.slice(0, covered), file.data() + covered,
                {begin / kBlockBytes, ceil_div(end, kBlockBytes)});
}

}  // namespace taper
