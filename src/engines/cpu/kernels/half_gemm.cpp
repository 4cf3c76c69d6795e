// Floats times weights that stay float16 or bfloat16 in memory.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/half_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

template <DType kType, int kRows, int kVectors>
HWY_NOINLINE void sum_halves(const GemmBlock& gemm, Accumulators& acc) {
  constexpr int64_t kWidth = kVectors * kLanes;
  // Summed apart, as the float32 kernel's blocks are, so that a long K stays accurate.
  constexpr int64_t kBlock = 512;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r)
    rows[r] = static_cast<const float*>(gemm.input) + gemm.tiles[0].input[r];
  const auto* weights = reinterpret_cast<const uint16_t*>(gemm.weights.data);
  for (int64_t first = 0; first < gemm.k_range.end; first += kBlock) {
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k) sums[k / kVectors][k % kVectors] = splat(0);
    const int64_t end = std::min(first + kBlock, gemm.k_range.end);
    for (int64_t k = first; k < end; ++k, weights += kWidth) {
      prefetch_words<(kVectors + 1) / 2>(reinterpret_cast<const std::byte*>(weights));
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const V column = load_as<kType>(weights, v * kLanes);
        TAPER_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][v] = hn::MulAdd(splat(rows[r][k]), column, sums[r][v]);
      }
    }
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k) {
      float* const total = acc.at(k / kVectors, k % kVectors);
      store(sums[k / kVectors][k % kVectors] + (first == 0 ? splat(0) : load(total)), total);
    }
  }
}

template <DType kType>
HWY_INLINE void multiply_halves(const GemmBlock& gemm) {
  Accumulators acc;
  std::ranges::fill(acc.input_params, QuantParams{1, 0});
  with_vectors(gemm.weights.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
    with_constant<kMaxGemvRows>(gemm.tiles[0].rows, [&]<typename Rows>(Rows) HWY_ATTR {
      sum_halves<kType, Rows::value, Vectors::value>(gemm, acc);
    });
  });
  store_floats(acc, gemm.tiles[0], nullptr, gemm.weights.columns, gemm.to);
}

void half_gemv(DType dtype, const GemmBlock& gemm) {
  dtype == DType::Float16 ? multiply_halves<DType::Float16>(gemm)
                          : multiply_halves<DType::BFloat16>(gemm);
}

template <DType kType>
HWY_INLINE void widen_rows(const WeightPanel& weights, Interval k_range, float* panel) {
  with_vectors(weights.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
    constexpr int64_t kWidth = Vectors::value * kLanes;
    const PanelGroup<Vectors::value> group(weights, 0);
    V scales[Vectors::value];
    TAPER_UNROLL
    for (int v = 0; v < Vectors::value; ++v)
      scales[v] = weights.format.scale_bytes > 0 ? group.scales(v) : splat(1);
    const auto* row = reinterpret_cast<const uint16_t*>(group.words()) + (k_range.begin * kWidth);
    for (int64_t k = 0; k < k_range.size(); ++k, row += kWidth, panel += kWidth) {
      prefetch_words<(Vectors::value + 1) / 2>(reinterpret_cast<const std::byte*>(row));
      TAPER_UNROLL
      for (int v = 0; v < Vectors::value; ++v)
        store(load_as<kType>(row, v * kLanes) * scales[v], panel + (v * kLanes));
    }
  });
}

void widen_panel(DType dtype, const WeightPanel& weights, Interval k_range, float* panel) {
  dtype == DType::Float16 ? widen_rows<DType::Float16>(weights, k_range, panel)
                          : widen_rows<DType::BFloat16>(weights, k_range, panel);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(half_gemv);
HWY_EXPORT(widen_panel);

namespace {

template <DType kType>
constexpr Microkernel kHalfKernel{
    .name = kType == DType::Float16 ? "float16 " : "bfloat16 ",
    .multiply = multiply_floats,
    .cuts = Microkernel::BetweenWords,
    .unpack = [](const WeightPanel& weights, Interval k_range, float* panel) {
      HWY_DYNAMIC_DISPATCH(widen_panel)(kType, weights, k_range, panel);
    }};

template <DType kType>
constexpr Microkernel kHalfGemvKernel{
    .name = kHalfKernel<kType>.name,
    .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(half_gemv)(kType, gemm); },
    .cuts = Microkernel::Nowhere};

}  // namespace

const Microkernel& half_kernel(DType weights, bool is_gemv) {
  if (weights == DType::Float16)
    return is_gemv ? kHalfGemvKernel<DType::Float16> : kHalfKernel<DType::Float16>;
  return is_gemv ? kHalfGemvKernel<DType::BFloat16> : kHalfKernel<DType::BFloat16>;
}

}  // namespace taper::cpu
#endif
