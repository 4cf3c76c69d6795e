#include "base/strided_copy.h"

#include <cstring>

namespace taper {
namespace {

constexpr int64_t kTo = 0;
constexpr int64_t kFrom = 1;

/// Elements in one piece. Both sides of it fit in the first-level cache.
constexpr int64_t kPiece = 4096;
/// Columns in one piece of a transposition, each of which is read from a cache line of its own.
constexpr int64_t kTransposedColumns = 64;

template <typename Word>
struct Block {
  Word* data;
  int64_t row_stride;
  int64_t column_stride;

  Word& at(int64_t row, int64_t column) const {
    return data[(row * row_stride) + (column * column_stride)];
  }
};

template <typename Word>
void copy_elements(Block<Word> to, Block<const Word> from, Interval rows, Interval columns) {
  // The inner loop is the long one.
  if (columns.size() <= 4 && rows.size() > columns.size()) {
    return copy_elements<Word>({to.data, to.column_stride, to.row_stride},
                               {from.data, from.column_stride, from.row_stride}, columns, rows);
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      std::memcpy(&to.at(row, column), &from.at(row, column), sizeof(Word));
    }
  }
}

using Four = uint32_t __attribute__((vector_size(16)));

Four load_four(const uint32_t& first) {
  Four words;
  std::memcpy(&words, &first, sizeof(words));
  return words;
}

void store_four(uint32_t& first, Four words) { std::memcpy(&first, &words, sizeof(words)); }
Four low(Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
Four high(Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

/// Transposes four rows, as far as whole blocks of two or four columns reach. Returns how far.
int64_t transpose_four_rows(Block<uint32_t> to, Block<const uint32_t> from, int64_t row,
                            int64_t columns) {
  const auto load = [&](int64_t column) { return load_four(from.at(row, column)); };
  if (columns == 2 && to.row_stride == 2) {
    const Four a = load(0), b = load(1);
    store_four(to.at(row, 0), low(a, b));
    store_four(to.at(row + 2, 0), high(a, b));
    return 2;
  }
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4) {
    const Four a = load(column), b = load(column + 1), c = load(column + 2), d = load(column + 3);
    store_four(to.at(row, column), low(low(a, c), low(b, d)));
    store_four(to.at(row + 1, column), high(low(a, c), low(b, d)));
    store_four(to.at(row + 2, column), low(high(a, c), high(b, d)));
    store_four(to.at(row + 3, column), high(high(a, c), high(b, d)));
  }
  return column;
}

template <typename Word>
void copy_words(const BlockCopy& copy) {
  const Block<Word> to{static_cast<Word*>(copy.to), copy.to_strides[0], copy.to_strides[1]};
  const Block<const Word> from{static_cast<const Word*>(copy.from), copy.from_strides[0],
                               copy.from_strides[1]};
  const auto [rows, columns] = copy.shape;
  if (to.column_stride == 1 && from.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&to.at(row, 0), &from.at(row, 0), columns * sizeof(Word));
    }
    return;
  }
  int64_t row = 0;
  if constexpr (std::is_same_v<Word, uint32_t>) {
    for (; to.column_stride == 1 && from.row_stride == 1 && row + 4 <= rows; row += 4) {
      const int64_t done = transpose_four_rows(to, from, row, columns);
      if (done < columns) copy_elements(to, from, {row, row + 4}, {done, columns});
    }
  }
  copy_elements(to, from, {row, rows}, {0, columns});
}

}  // namespace

void copy_block(const BlockCopy& copy) {
  switch (copy.element_size) {
    case 1: return copy_words<uint8_t>(copy);
    case 2: return copy_words<uint16_t>(copy);
    case 4: return copy_words<uint32_t>(copy);
    default: return copy_words<uint64_t>(copy);
  }
}

StridedCopy::StridedCopy(const Layout& to, const Layout& from, int64_t element_size)
    : nest_(std::array{to, from}), element_size_(element_size) {
  const int64_t stride = nest_.columns().strides[kFrom];
  if (stride > 1) nest_.choose_rows_for(kFrom);
  const bool transposes = stride > 1 && nest_.rows().strides[kFrom] < stride;
  const int64_t most_columns =
      transposes ? std::max(kTransposedColumns, kPiece / std::max<int64_t>(nest_.rows().count, 1))
                 : kPiece;
  block_columns_ = std::clamp<int64_t>(nest_.columns().count, 1, most_columns);
  block_rows_ = kPiece / block_columns_;
  row_blocks_ = ceil_div(nest_.rows().count, block_rows_);
  column_blocks_ = ceil_div(nest_.columns().count, block_columns_);
}

void StridedCopy::run(void* to, const void* from, Interval pieces,
                      void (*copy)(const BlockCopy&)) const {
  const LoopNest::Loop& rows = nest_.rows();
  const LoopNest::Loop& columns = nest_.columns();
  for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
    const int64_t column = piece % column_blocks_ * block_columns_;
    const int64_t row = piece / column_blocks_ % row_blocks_ * block_rows_;
    const int64_t plane = piece / column_blocks_ / row_blocks_;
    copy({static_cast<std::byte*>(to) + (nest_.offset(kTo, plane, row, column) * element_size_),
          {rows.strides[kTo], columns.strides[kTo]},
          static_cast<const std::byte*>(from) +
              (nest_.offset(kFrom, plane, row, column) * element_size_),
          {rows.strides[kFrom], columns.strides[kFrom]},
          {std::min(block_rows_, rows.count - row),
           std::min(block_columns_, columns.count - column)},
          element_size_});
  }
}

}  // namespace taper
