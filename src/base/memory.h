// Aligned memory, and files mapped into memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "taper/tensor.h"

namespace taper {

/// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

/// Uninitialized memory, aligned to `kAlignment`. Throws past the memory limit.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// Zeroed memory for long-lived data that kernels stream, on huge pages if it is large. Pages that
/// are never touched cost nothing. Throws past the memory limit.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

/// As `allocate_pages`, but outside the memory limit. The caller claims what it uses.
std::shared_ptr<std::byte> reserve_pages(int64_t bytes);

/// Read-only bytes that keep their source alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::span<const std::byte> span, std::shared_ptr<const void> owner)
      : span_(span), owner_(std::move(owner)) {}

  static Bytes holding(std::string text);
  /// A small file is copied instead. What is read from a mapped file is valid only if
  /// `require_unchanged` passes afterwards.
  static Bytes map_file(const std::filesystem::path& path);

  const std::byte* data() const { return span_.data(); }
  int64_t size() const { return std::ssize(span_); }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), span_.size()}; }

  /// Throws if the range does not lie inside.
  Bytes slice(uint64_t offset, uint64_t length) const;

  /// A tensor over these bytes, with strides and offset in elements. Throws if it reaches outside.
  /// The bytes are shared, unless they are misaligned for the type.
  Tensor as_tensor(DType dtype, const Dims& shape, const Dims& strides, int64_t offset = 0) const;

  /// Throws if the bytes lie in a mapped file that has been written to since.
  void require_unchanged() const;

  /// If the bytes lie in a mapped file, lets the system have those pages back. They stay readable.
  void release_pages() const;

 private:
  std::span<const std::byte> span_;
  std::shared_ptr<const void> owner_;
};

/// Does work that reads these files. If one changes before that ends, its error takes the place of
/// whatever came of the work.
template <typename Work>
auto while_unchanged(std::span<const Bytes> files, const Work& work) {
  const auto verify = [files] {
    for (const Bytes& file : files) file.require_unchanged();
  };
  verify();
  const auto attempt = [&] {
    try {
      return work();
    } catch (...) {
      verify();
      throw;
    }
  };
  if constexpr (std::is_void_v<decltype(work())>) {
    attempt();
    verify();
  } else {
    auto result = attempt();
    verify();
    return result;
  }
}

/// As `Bytes::release_pages`, for the memory of a tensor.
void release_pages(const Tensor& tensor);

}  // namespace taper
