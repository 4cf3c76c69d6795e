#include "base/zero_pages.h"

#include <algorithm>
#include <cstring>

#include "base/address_ranges.h"
#include "base/memory_limit.h"
#include "base/os/pages.h"
#include "base/strided_copy.h"

namespace taper {
namespace {

/// Clearing this much takes about as long as asking the system which pages were touched.
constexpr int64_t kLargestHeapZeros = int64_t{128} << 10;
/// A strided source is gathered in pieces that stay in the second-level cache.
constexpr int64_t kGatheredBytes = int64_t{128} << 10;

/// Only in these is an untouched page known to be zeros. In another mapping it may be a file's.
constinit AddressRanges lazy_mappings;

class LazyMapping {
 public:
  explicit LazyMapping(int64_t bytes)
      : claim_(hold_claim(bytes)),
        pages_(os::map_zeros(bytes, os::PageKind::Small)),
        entry_(lazy_mappings.add({pages_.get(), static_cast<size_t>(bytes)})) {}
  LazyMapping(const LazyMapping&) = delete;
  LazyMapping& operator=(const LazyMapping&) = delete;
  ~LazyMapping() { AddressRanges::remove(entry_); }

  std::byte* data() const { return pages_.get(); }

 private:
  std::shared_ptr<const void> claim_;
  std::shared_ptr<std::byte> pages_;
  AddressRanges::Entry* entry_;
};

/// Which pages of a contiguous tensor may hold something other than zeros.
class TouchedPages {
 public:
  explicit TouchedPages(const TensorView& tensor) {
    const std::span<const std::byte> mapping = lazy_mappings.find(tensor.data());
    if (mapping.data() == tensor.data() && std::ssize(mapping) >= tensor.byte_count())
      pages_ = os::touched_pages(mapping.first(tensor.byte_count()));
  }

  bool operator[](int64_t page) const { return pages_.empty() || pages_[page]; }

 private:
  std::vector<bool> pages_;
};

/// The size is at least 1.
bool are_zeros(const std::byte* bytes, int64_t size) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes, bytes + 1, size - 1) == 0;
}

/// Negative zero does not count, since its bytes are not zeros.
bool is_broadcast_zero(const TensorView& tensor) {
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    if (tensor.shape()[axis] > 1 && tensor.strides()[axis] != 0) return false;
  }
  return are_zeros(static_cast<const std::byte*>(tensor.data()), element_size(tensor.dtype()));
}

/// Fills a contiguous tensor from its start, page by page.
class SparseWriter {
 public:
  explicit SparseWriter(Tensor& to)
      : to_(static_cast<std::byte*>(to.mutable_data())), touched_(to) {}

  /// `may_hold_data` is asked about each page of the destination, and `from` is read only for
  /// those that it passes.
  void append(const void* from, int64_t size, const auto& may_hold_data) {
    const int64_t begin = written_;
    written_ += size;
    for (int64_t page = begin / page_size_; page * page_size_ < written_; ++page) {
      const int64_t start = std::max(begin, page * page_size_);
      const int64_t length = std::min(written_, (page + 1) * page_size_) - start;
      if (may_hold_data(page)) {
        const std::byte* const piece = static_cast<const std::byte*>(from) + (start - begin);
        if (!are_zeros(piece, length)) {
          std::memcpy(to_ + start, piece, length);
          continue;
        }
      }
      // A page that was only read is the system's shared page of zeros, which a write would copy.
      if (touched_[page] && !are_zeros(to_ + start, length)) std::memset(to_ + start, 0, length);
    }
  }

  /// Appends the elements of a layout over `from`, in logical order.
  void gather(const void* from, const Layout& layout, int64_t width) {
    const int64_t bytes = layout.element_count() * width;
    if (bytes <= kGatheredBytes) {
      gathered_.resize(bytes);
      StridedCopy(Layout::contiguous(layout.shape), layout, width).run(gathered_.data(), from);
      append(gathered_.data(), bytes, [](int64_t /*page*/) { return true; });
      return;
    }
    int64_t axis = 0;
    while (layout.shape[axis] == 1) ++axis;
    const int64_t rows = layout.shape[axis];
    const int64_t step = std::max<int64_t>(kGatheredBytes / (bytes / rows), 1);
    for (int64_t row = 0; row < rows; row += step)
      gather(from, layout.slice(axis, row, std::min(step, rows - row)), width);
  }

 private:
  std::byte* to_;
  TouchedPages touched_;
  int64_t page_size_ = os::page_size();
  int64_t written_ = 0;
  std::vector<std::byte> gathered_;
};

bool starts_inside(const TensorView& inner, const TensorView& outer) {
  return reinterpret_cast<uintptr_t>(inner.data()) - reinterpret_cast<uintptr_t>(outer.data()) <
         static_cast<uintptr_t>(outer.byte_count());
}

}  // namespace

Tensor lazy_zeros(DType dtype, const Dims& shape) {
  const int64_t bytes = checked_mul(product(shape), element_size(dtype));
  if (bytes <= kLargestHeapZeros) {
    Tensor zeros(dtype, shape);
    std::memset(zeros.mutable_data(), 0, bytes);
    return zeros;
  }
  const auto mapping = std::make_shared<const LazyMapping>(bytes);
  return {{dtype, mapping->data(), shape}, mapping};
}

void assign_sparsely(Tensor& to, const TensorView& from) {
  if (to.dtype() != from.dtype() || to.shape() != from.shape() || !to.is_contiguous())
    fail(ErrorKind::InvalidArgument, "cannot assign {} to {}", describe(from), describe(to));
  const int64_t bytes = to.byte_count();
  const int64_t width = element_size(to.dtype());
  if (bytes == 0) return;
  if (starts_inside(from, to)) {
    if (!from.is_contiguous()) assign_sparsely(to, Tensor::copy_of(from));
    return;
  }
  const bool is_small = bytes <= kLargestHeapZeros;
  if (is_broadcast_zero(from)) {
    if (is_small) {
      std::memset(to.mutable_data(), 0, bytes);
    } else {
      SparseWriter(to).append(from.data(), bytes, [](int64_t /*page*/) { return false; });
    }
  } else if (from.is_contiguous()) {
    if (is_small) {
      std::memcpy(to.mutable_data(), from.data(), bytes);
    } else {
      const TouchedPages touched(from);
      SparseWriter(to).append(from.data(), bytes, [&](int64_t page) { return touched[page]; });
    }
  } else if (is_small) {
    StridedCopy(Layout::of(to), Layout::of(from), width).run(to.mutable_data(), from.data());
  } else {
    SparseWriter(to).gather(from.data(), Layout::of(from), width);
  }
}

}  // namespace taper
