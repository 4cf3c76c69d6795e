#include "engines/vulkan/residents.h"

#include <cstring>
#include <utility>

#include "base/integers.h"
#include "engines/vulkan/storage.h"

namespace taper::vulkan {
namespace {

constexpr int64_t kStagingBytes = int64_t{16} << 20;
/// Constants share allocations of up to this size, since a device may allow only 4,096 in all.
constexpr int64_t kBlockBytes = int64_t{256} << 20;

}  // namespace

std::vector<Range> Residents::load(std::span<const Constant> constants) {
  std::erase_if(constants_, [](const auto& entry) { return entry.second.allocation.expired(); });
  const auto known = [&](const Constant& constant) {
    const auto found = constants_.find(constant.key.text);
    return found == constants_.end()
               ? Range()
               : Range{found->second.allocation.lock(), found->second.offset, constant.bytes};
  };
  const auto space_for = [&](const Constant& constant) {
    return round_up(constant.bytes, gpu_.traits().alignment);
  };

  std::vector<Range> ranges(constants.size());
  std::ranges::transform(constants, ranges.begin(), known);
  std::unordered_map<std::string_view, size_t> first_with;
  std::vector<size_t> missing;
  for (size_t k = 0; k < constants.size(); ++k) {
    const std::string& text = constants[k].key.text;
    if (!ranges[k].allocation && (text.empty() || first_with.emplace(text, k).second))
      missing.push_back(k);
  }

  for (auto first = missing.begin(), end = first; first != missing.end(); first = end) {
    int64_t bytes = 0;
    while (end != missing.end() &&
           (bytes == 0 || bytes + space_for(constants[*end]) <= kBlockBytes))
      bytes += space_for(constants[*end++]);
    load_block(constants, {first, end}, bytes, ranges);
  }
  finish_uploads();

  for (const auto& [text, k] : first_with)
    constants_[std::string(text)] = {ranges[k].allocation, ranges[k].offset,
                                     constants[k].key.sources};
  for (size_t k = 0; k < constants.size(); ++k) {
    if (!ranges[k].allocation) ranges[k] = known(constants[k]);
  }
  return ranges;
}

void Residents::load_block(std::span<const Constant> constants, std::span<const size_t> which,
                           int64_t bytes, std::span<Range> ranges) {
  try {
    const Range block = gpu_.allocate(bytes, Heap::Device);
    for (int64_t offset = 0; const size_t k : which) {
      ranges[k] = block.part(offset, constants[k].bytes);
      offset += round_up(constants[k].bytes, gpu_.traits().alignment);
      upload(ranges[k], constants[k].produce());
    }
  } catch (...) {
    staged_.clear();
    targets_.clear();
    throw;
  }
}

void Residents::reserve(const Dims& bytes) {
  constexpr std::array kHeaps = {Heap::Device, Heap::Upload, Heap::Download};
  arenas_.resize(std::max(arenas_.size(), bytes.size()));
  for (size_t k = 0; k < bytes.size(); ++k) {
    if (bytes[k] <= arenas_[k].bytes) continue;
    // With room to spare, so that sizes which creep up do not move it every time.
    const int64_t roomy = std::max(bytes[k], std::min(arenas_[k].bytes * 3 / 2, kBlockBytes));
    recordings_.clear();
    arenas_[k] = {};
    arenas_[k] = gpu_.allocate(roomy, k < kFewestArenas ? kHeaps[k] : Heap::Device);
  }
}

const std::shared_ptr<Mirror>& Residents::take(const void* host, DType dtype, int64_t count) {
  auto found = mirrors_.find(host);
  if (found == mirrors_.end() || found->second->dtype != dtype || found->second->count != count) {
    std::erase_if(mirrors_, [](const auto& entry) {
      return !entry.second->holds_value && entry.second.use_count() == 1;
    });
    const Mirror fresh{gpu_.allocate(count * stored_size(dtype), Heap::Device), dtype, count};
    found = mirrors_.insert_or_assign(host, std::make_shared<Mirror>(fresh)).first;
  }
  Mirror& mirror = *found->second;
  if (!mirror.holds_value) {
    upload(mirror.range, to_stored(Tensor(TensorView(dtype, host, {count}), nullptr)));
    finish_uploads();
    mirror.holds_value = true;
  }
  return found->second;
}

void Residents::fetch(const void* host) {
  const auto found = mirrors_.find(host);
  if (found == mirrors_.end() || !found->second->holds_value) return;
  Mirror& mirror = *found->second;
  const int64_t size = stored_size(mirror.dtype);
  for (int64_t first = 0; first < mirror.count; first += kStagingBytes / size) {
    const int64_t count = std::min(mirror.count - first, kStagingBytes / size);
    const Range staged = staging().part(0, count * size);
    gpu_.copy(std::array{mirror.range.part(first * size, staged.bytes)}, {&staged, 1});
    staged.invalidate();
    from_stored(
        mirror.dtype, count, staged.host,
        static_cast<std::byte*>(const_cast<void*>(host)) + (first * element_size(mirror.dtype)));
  }
  mirror.holds_value = false;
}

void Residents::forget(const void* host) noexcept {
  if (const auto found = mirrors_.find(host); found != mirrors_.end())
    found->second->holds_value = false;
}

const Range& Residents::staging() {
  if (!staging_.allocation) staging_ = gpu_.allocate(kStagingBytes, Heap::Download);
  return staging_;
}

void Residents::upload(const Range& target, const Tensor& stored) {
  for (int64_t done = 0; done < target.bytes;) {
    const int64_t used = staged_.empty() ? 0 : staged_.back().offset + staged_.back().bytes;
    const int64_t bytes = std::min(target.bytes - done, kStagingBytes - used);
    staged_.push_back(staging().part(used, bytes));
    targets_.push_back(target.part(done, bytes));
    std::memcpy(staged_.back().host, static_cast<const std::byte*>(stored.data()) + done, bytes);
    staged_.back().flush();
    done += bytes;
    if (used + bytes == kStagingBytes) finish_uploads();
  }
}

void Residents::finish_uploads() {
  if (!staged_.empty()) gpu_.copy(std::exchange(staged_, {}), std::exchange(targets_, {}));
}

}  // namespace taper::vulkan
