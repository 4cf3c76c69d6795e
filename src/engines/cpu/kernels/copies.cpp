// Strided copies: transposes, fills, and interleaving. The compiler vectorizes the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/copies.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Pixels and complex numbers have up to this many parts.
constexpr int kMostInterleaved = 4;

#if HWY_TARGET != HWY_SCALAR
/// A vector whose 128-bit blocks lie `stride` elements apart.
template <typename D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* from, int64_t stride) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(*from) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + (kBlocks / 2 * stride), stride),
                       load_blocks(half, from, stride));
  }
}

/// Each tile has as many rows as a 128-bit block has lanes, and a vector of columns. The last tiles
/// overlap the others. Returns false if not even one fits.
template <typename D>
bool transpose(D d, const BlockCopy& copy) {
  using Word = hn::TFromD<D>;
  constexpr int64_t kRows = 16 / sizeof(Word);
  constexpr int64_t kColumns = hn::MaxLanes(D());
  const auto [to_rows, from_columns] = std::pair(copy.to_strides[0], copy.from_strides[1]);
  const auto [rows, columns] = copy.shape;
  if (rows < kRows) return false;
  if (columns < kColumns) {
    if constexpr (kColumns > kRows) return transpose(hn::Half<D>(), copy);
    return false;
  }
  for (int64_t next_column = 0; next_column < columns; next_column += kColumns) {
    const int64_t column = std::min(next_column, columns - kColumns);
    const Word* from = static_cast<const Word*>(copy.from) + (column * from_columns);
    Word* to = static_cast<Word*>(copy.to) + column;
    for (int64_t next_row = 0; next_row < rows; next_row += kRows) {
      const int64_t row = std::min(next_row, rows - kRows);
      hn::Vec<D> tile[kRows];
      TAPER_UNROLL
      for (int k = 0; k < kRows; ++k)
        tile[k] = load_blocks(d, from + row + (k * from_columns), kRows * from_columns);
      // Each perfect shuffle moves one bit of an element's row number into its lane number.
      TAPER_UNROLL
      for (int done = 1; done < kRows; done *= 2) {
        hn::Vec<D> shuffled[kRows];
        TAPER_UNROLL
        for (int k = 0; k < kRows / 2; ++k) {
          shuffled[2 * k] = hn::InterleaveLower(d, tile[k], tile[k + (kRows / 2)]);
          shuffled[(2 * k) + 1] = hn::InterleaveUpper(d, tile[k], tile[k + (kRows / 2)]);
        }
        TAPER_UNROLL
        for (int k = 0; k < kRows; ++k) tile[k] = shuffled[k];
      }
      TAPER_UNROLL
      for (int k = 0; k < kRows; ++k) hn::StoreU(tile[k], d, to + ((row + k) * to_rows));
    }
  }
  return true;
}
#else
bool transpose(auto /*d*/, const BlockCopy& /*copy*/) { return false; }
#endif

template <int kStride, typename Word>
HWY_NOINLINE void copy_by_stride(const BlockCopy copy) {
  for (int64_t row = 0; row < copy.shape[0]; ++row) {
    Word* __restrict to = static_cast<Word*>(copy.to) + (row * copy.to_strides[0]);
    const Word* from = static_cast<const Word*>(copy.from) + (row * copy.from_strides[0]);
    for (int64_t k = 0; k < copy.shape[1]; ++k) to[k] = from[k * kStride];
  }
}

template <int kColumns, typename Word>
HWY_NOINLINE void interleave(Word* __restrict to, const Word* from, int64_t stride, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int k = 0; k < kColumns; ++k) to[(row * kColumns) + k] = from[(k * stride) + row];
  }
}

/// Each row repeats one element. Returns false unless the rows are adjacent and short.
template <typename Word>
bool fill_short_rows(const BlockCopy copy) {
  const hn::ScalableTag<Word> d;
  constexpr int64_t kWords = hn::MaxLanes(d);
  const auto [rows, columns] = copy.shape;
  if (copy.to_strides[0] != columns || columns > 4 * kWords) return false;
  const Word* from = static_cast<const Word*>(copy.from);
  auto* to = static_cast<Word*>(copy.to);
  // A row's last vector may spill into the next rows, which are written later.
  const int64_t spilled = ceil_div(round_up(columns, kWords) - columns, columns);
  for (int64_t row = 0; row < rows; ++row, to += columns, from += copy.from_strides[0]) {
    if (row + spilled >= rows) {
      std::fill_n(to, columns, *from);
    } else {
      for (int64_t at = 0; at < columns; at += kWords) hn::StoreU(hn::Set(d, *from), d, to + at);
    }
  }
  return true;
}

/// The columns are adjacent in the result. Returns false if there is no quick way.
template <typename Word>
bool copy_words(const BlockCopy& copy) {
  const auto [rows, columns] = copy.shape;
  const auto [row_stride, stride] = copy.from_strides;
  if (row_stride == 1 && columns > 1 && columns <= kMostInterleaved &&
      copy.to_strides[0] == columns) {
    with_constant<kMostInterleaved - 1>(
        columns - 1, [&, count = rows, planes = stride](auto more) HWY_ATTR {
          interleave<more + 1>(static_cast<Word*>(copy.to), static_cast<const Word*>(copy.from),
                               planes, count);
        });
    return true;
  }
  if (row_stride == -1 && std::abs(stride) > kMostInterleaved) {  // A turned image.
    return copy_words<Word>({static_cast<Word*>(copy.to) + ((rows - 1) * copy.to_strides[0]),
                             {-copy.to_strides[0], 1},
                             static_cast<const Word*>(copy.from) - (rows - 1),
                             {1, stride},
                             copy.shape,
                             copy.element_size});
  }
  if (stride == 0 && fill_short_rows<Word>(copy)) return true;
  if (row_stride == 1 && stride != 0 && transpose(hn::ScalableTag<Word>(), copy)) return true;
  if (columns <= kMostInterleaved) return false;
  switch (stride) {
    case -1: copy_by_stride<-1, Word>(copy); break;
    case 0: copy_by_stride<0, Word>(copy); break;
    case 2: copy_by_stride<2, Word>(copy); break;
    case 3: copy_by_stride<3, Word>(copy); break;
    case 4: copy_by_stride<4, Word>(copy); break;
    default: return false;
  }
  return true;
}

void copy_rows(const BlockCopy copy) {
  with_row_copy(copy.shape[1] * copy.element_size, [&](const auto& copy_row) HWY_ATTR {
    for (int64_t row = 0; row < copy.shape[0]; ++row) {
      copy_row(static_cast<std::byte*>(copy.to) + (row * copy.to_strides[0] * copy.element_size),
               static_cast<const std::byte*>(copy.from) +
                   (row * copy.from_strides[0] * copy.element_size));
    }
  });
}

void copy_any(const BlockCopy& copy) {
  if (copy.to_strides[1] != 1) return copy_block(copy);
  if (copy.from_strides[1] == 1) return copy_rows(copy);
  const bool is_done = copy.element_size == 1   ? copy_words<uint8_t>(copy)
                       : copy.element_size == 2 ? copy_words<uint16_t>(copy)
                       : copy.element_size == 4 ? copy_words<uint32_t>(copy)
                                                : copy_words<uint64_t>(copy);
  if (!is_done) copy_block(copy);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(copy_any);

void copy_block_simd(const BlockCopy& copy) {
  if (copy.shape[0] > 0 && copy.shape[1] > 0) HWY_DYNAMIC_DISPATCH(copy_any)(copy);
}

}  // namespace taper::cpu
#endif
