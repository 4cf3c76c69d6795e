// Short copies and prefetches of rows. Highway includes this once for each instruction set.
#if defined(TAPER_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_BYTES_INL_H
#undef TAPER_BYTES_INL_H
#else
#define TAPER_BYTES_INL_H
#endif

#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

inline constexpr int64_t kLineBytes = 64;
/// How many rows ahead a kernel prefetches, where data decides which it reads.
inline constexpr int64_t kRowsAhead = 12;

/// Only the start of a long row, since the processor follows the rest by itself.
HWY_INLINE void prefetch_row(const void* row, int64_t bytes) {
  for (int64_t at = 0; at < std::min(bytes, 4 * kLineBytes); at += kLineBytes)
    __builtin_prefetch(static_cast<const std::byte*>(row) + at);
}

/// Calls `action` with a function `(to, from)` that copies so many bytes. Short rows take moves of
/// a fixed size, the last of which overlaps the others, since a call of memcpy would take longer.
template <int64_t kPiece = kLineBytes, typename Action>
HWY_INLINE void with_row_copy(int64_t bytes, const Action& action) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return with_row_copy<kPiece / 2>(bytes, action);
  }
  action([bytes](std::byte* to, const std::byte* from) HWY_ATTR TAPER_INLINE {
    if constexpr (kPiece == kLineBytes) {
      if (bytes > 8 * kPiece) return static_cast<void>(std::memcpy(to, from, bytes));
      for (int64_t at = kPiece; at + kPiece < bytes; at += kPiece)
        std::memcpy(to + at, from + at, kPiece);
    }
    std::memcpy(to, from, kPiece);
    if (bytes > kPiece) std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
  });
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
