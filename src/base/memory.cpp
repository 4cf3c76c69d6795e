#include "base/memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/integers.h"
#include "base/layout.h"
#include "base/memory_limit.h"
#include "base/os/mapped_file.h"
#include "base/os/pages.h"

namespace taper {
namespace {

/// A smaller file is copied, which costs no more than mapping it, and needs no watching.
constexpr int64_t kLargestCopiedFile = int64_t{1} << 20;

/// The deleter of a mapped file's bytes, by which their owner leads back to the file.
struct Mapping {
  std::shared_ptr<const os::MappedFile> file;
  void operator()(const void* /*bytes*/) const {}
};

std::byte* align_up(const void* address, int64_t alignment) {
  const auto value = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address));
  return static_cast<std::byte*>(const_cast<void*>(address)) + (round_up(value, alignment) - value);
}

void release_range(const std::shared_ptr<const void>& owner, const void* data, int64_t bytes) {
  if (std::get_deleter<Mapping>(owner) == nullptr) return;
  os::MappedFile::release_pages({static_cast<const std::byte*>(data), static_cast<size_t>(bytes)});
}

/// Like a mapping, the bytes are aligned and outside the memory limit.
Bytes copy_file(os::InputFile& file) {
  const auto memory = std::make_shared_for_overwrite<std::byte[]>(file.size() + kAlignment);
  const std::span buffer(align_up(memory.get(), kAlignment), file.size());
  return {buffer.first(file.read(buffer)), memory};
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  // glibc's own aligned allocations cannot reuse a freed one of the same size, so its heap grows.
  const int64_t length = checked_add(bytes, kAlignment);
  claim_memory(bytes);  // `hold_claim` would cost each temporary another allocation.
  void* memory = operator new(length, std::nothrow);
  if (memory == nullptr) {
    return_memory(bytes);
    throw std::bad_alloc();
  }
  return {align_up(memory, kAlignment), [memory, bytes](std::byte*) {
            operator delete(memory);
            return_memory(bytes);
          }};
}

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  const std::shared_ptr<const void> claim = hold_claim(bytes);
  const std::shared_ptr<std::byte> pages = reserve_pages(bytes);
  return {pages.get(), [claim, pages](std::byte*) {}};
}

#ifdef TAPER_SANITIZE
// AddressSanitizer guards only the heap.
std::shared_ptr<std::byte> reserve_pages(int64_t bytes) {
  constexpr auto kAligned = static_cast<std::align_val_t>(kAlignment);
  return {static_cast<std::byte*>(std::memset(operator new(bytes, kAligned), 0, bytes)),
          [](std::byte* memory) { operator delete(memory, kAligned); }};
}
#else
std::shared_ptr<std::byte> reserve_pages(int64_t bytes) {
  return os::map_zeros(bytes, os::PageKind::Huge);
}
#endif

Bytes Bytes::holding(std::string text) {
  const auto kept = std::make_shared<const std::string>(std::move(text));
  return {std::as_bytes(std::span(*kept)), kept};
}

Bytes Bytes::map_file(const std::filesystem::path& path) {
  os::InputFile file(path);
  if (file.size() <= kLargestCopiedFile) return copy_file(file);
  const auto mapped = std::make_shared<const os::MappedFile>(file);
  return {mapped->bytes(), std::shared_ptr<const void>(mapped->bytes().data(), Mapping{mapped})};
}

void Bytes::require_unchanged() const {
  if (const auto* mapping = std::get_deleter<Mapping>(owner_)) mapping->file->require_unchanged();
}

Bytes Bytes::slice(uint64_t offset, uint64_t length) const {
  require(offset <= span_.size() && length <= span_.size() - offset,
          "it is truncated or damaged: {} bytes at offset {} do not fit in {}", length, offset,
          size());
  return {span_.subspan(offset, length), owner_};
}

Tensor Bytes::as_tensor(DType dtype, const Dims& shape, const Dims& strides, int64_t offset) const {
  require(strides.size() == shape.size() && offset >= 0 &&
              std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }),
          "a stored tensor has impossible strides");
  if (product(shape) == 0) return {dtype, shape};
  const int64_t width = element_size(dtype);
  const Bytes used = slice(checked_mul(offset, width), checked_mul(extent(shape, strides), width));
  if (align_up(used.data(), width) == used.data()) {
    return {{dtype, used.data(), shape, strides}, owner_};
  }
  const std::shared_ptr<std::byte> aligned = allocate(used.size());
  std::memcpy(aligned.get(), used.data(), used.size());
  return {{dtype, aligned.get(), shape, strides}, aligned};
}

void Bytes::release_pages() const { release_range(owner_, data(), size()); }

void release_pages(const Tensor& tensor) {
  if (std::ranges::any_of(tensor.strides(), [](int64_t stride) { return stride < 0; })) return;
  release_range(tensor.owner(), tensor.data(),
                extent(tensor.shape(), tensor.strides()) * element_size(tensor.dtype()));
}

}  // namespace taper
