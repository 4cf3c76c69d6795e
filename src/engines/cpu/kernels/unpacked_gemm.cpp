// Small and thin matrix products: as sums of b's rows, or as dot products with its columns.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/unpacked_gemm.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/unpacked_gemm.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostRows = 4;

/// One product's operands, from some row on.
struct Product {
  const float* a;
  const float* b;
  float* output;
};

template <int kRows, int kVectors>
HWY_INLINE void add_rows_of_b(const UnpackedGemm& op, const Product& at, Interval ks,
                              int64_t column, int64_t tail) {
  const auto count = [tail](int v) { return v == kVectors - 1 ? tail : kLanes; };
  V sums[kRows][kVectors];
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) sums[k / kVectors][k % kVectors] = splat(0);
  for (int64_t k = ks.begin; k < ks.end; ++k) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V row = load(at.b + (k * op.b_stride) + column + (v * kLanes), count(v));
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r)
        sums[r][v] = hn::MulAdd(splat(at.a[(r * op.a_stride) + k]), row, sums[r][v]);
    }
  }
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) {
    const int64_t own = column + (k % kVectors * kLanes);
    float* const to = at.output + (k / kVectors * op.output_stride) + own;
    const float* earlier = ks.begin > 0 ? to : op.bias != nullptr ? op.bias + own : nullptr;
    const V sum = sums[k / kVectors][k % kVectors];
    store(earlier != nullptr ? sum + load(earlier, count(k % kVectors)) : sum, to,
          count(k % kVectors));
  }
}

/// A block of K at a time, so that b is read in a few streams, and sums stay short.
template <int kRows>
HWY_INLINE void sum_rows(const UnpackedGemm& op, const Product& at, int64_t block) {
  for (int64_t first = 0; first < op.k; first += block) {
    const Interval ks{first, std::min(first + block, op.k)};
    int64_t column = 0;
    for (; column + (kPanelVectors * kLanes) <= op.columns; column += kPanelVectors * kLanes)
      add_rows_of_b<kRows, kPanelVectors>(op, at, ks, column, kLanes);
    for (; column < op.columns; column += kLanes)
      add_rows_of_b<kRows, 1>(op, at, ks, column, op.columns - column);
  }
}

template <int kRows, int kColumns>
HWY_INLINE void dot_tile(const UnpackedGemm& op, const Product& at, int64_t column) {
  constexpr int64_t kBlock = 128 * kLanes;
  double totals[kRows * kColumns] = {};
  for (int64_t first = 0; first < op.k; first += kBlock) {
    V sums[kRows][kColumns];
    TAPER_UNROLL
    for (int k = 0; k < kRows * kColumns; ++k) sums[k / kColumns][k % kColumns] = splat(0);
    for_each_vector(std::min(kBlock, op.k - first), [&](int64_t k,
                                                        int64_t count) HWY_ATTR TAPER_INLINE {
      TAPER_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        const V b = load(at.b + ((column + c) * op.b_stride) + first + k, count);
        TAPER_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][c] = hn::MulAdd(load(at.a + (r * op.a_stride) + first + k, count), b, sums[r][c]);
      }
    });
    TAPER_UNROLL
    for (int k = 0; k < kRows * kColumns; ++k)
      totals[k] += sum_of_lanes(sums[k / kColumns][k % kColumns]);
  }
  TAPER_UNROLL
  for (int k = 0; k < kRows * kColumns; ++k) {
    const int64_t own = column + (k % kColumns);
    at.output[(k / kColumns * op.output_stride) + own] =
        static_cast<float>(totals[k]) + (op.bias != nullptr ? op.bias[own] : 0);
  }
}

template <int kRows>
HWY_INLINE void dot_rows(const UnpackedGemm& op, const Product& at) {
  constexpr int kColumns = kRows == 1 ? 4 : 2;
  int64_t column = 0;
  for (; column + kColumns <= op.columns; column += kColumns)
    dot_tile<kRows, kColumns>(op, at, column);
  for (; column < op.columns; ++column) dot_tile<kRows, 1>(op, at, column);
}

/// These rows of every product, `kRows` at a time.
template <int kRows>
HWY_NOINLINE void multiply_rows(const UnpackedGemm op, Interval rows) {
  const auto block = std::max<int64_t>(op.columns > 4 * kLanes ? 16 : 64, std::sqrt(op.k) / 2);
  for (const ProductOffsets& offsets : op.batch) {
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      const Product at{op.a + offsets.a + (row * op.a_stride), op.b + offsets.b,
                       op.output + offsets.output + (row * op.output_stride)};
      op.is_b_transposed ? dot_rows<kRows>(op, at) : sum_rows<kRows>(op, at, block);
    }
  }
}

void multiply(const UnpackedGemm& op) {
  const int64_t rest = op.rows % kMostRows;
  if (op.rows > rest) multiply_rows<kMostRows>(op, {0, op.rows - rest});
  if (rest > 0)
    with_constant<kMostRows - 1>(
        rest, [&](auto rows) HWY_ATTR { multiply_rows<rows>(op, {op.rows - rest, op.rows}); });

  const Finisher finisher(op.epilogue, op.residual);
  if (!finisher.clamps && op.residual == nullptr && !finisher.has_late_epilogue()) return;
  const auto finish = [&](int64_t first, int64_t length) HWY_ATTR {
    for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR {
      finisher.finish_and_store(load(op.output + first + at, count), op.output, first + at, count);
    });
    if (finisher.has_late_epilogue()) finisher.late_epilogue_at(first, op.output, length);
  };
  // Whole rows are adjacent, and so are the products of a batch of several.
  if (op.columns == op.output_stride)
    return finish(op.batch[0].output, std::ssize(op.batch) * op.rows * op.columns);
  for (int64_t row = 0; row < op.rows; ++row)
    finish(op.batch[0].output + (row * op.output_stride), op.columns);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply);

void multiply_unpacked(const UnpackedGemm& gemm) { HWY_DYNAMIC_DISPATCH(multiply)(gemm); }

}  // namespace taper::cpu
#endif
