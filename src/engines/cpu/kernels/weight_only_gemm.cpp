// Weight-only quantized GEMM and GEMV: float activations times int8 or int4 weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/weight_only_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// The fields of a word, from its low bits up.
template <int kBits>
struct Fields {
  static constexpr int kCount = 32 / kBits;
  /// What each holds in excess of its weight, once `unsigned_words` has loaded it.
  static constexpr float kExcess = 1 << (kBits - 1);

  static constexpr int k_of(int field) {
    return kBits == 8 ? field : (field / 2) + (4 * (field % 2));
  }
  /// `in_place` gives a field times 2 to this power.
  static constexpr int exponent(int field) { return field == kCount - 1 ? 0 : field * kBits; }

  static HWY_INLINE Words unsigned_words(const std::byte* from) {
    const Words words = load_words(from);
    return kBits == 8 ? words ^ hn::Set(kWords, static_cast<int32_t>(0x80808080)) : words;
  }

  /// A field as floats, masked but not shifted. Only the top one is shifted, as it would be
  /// negative.
  static HWY_INLINE V in_place(Words words, int field) {
    if (field < kCount - 1)
      return to_floats(words & hn::Set(kWords, ((1 << kBits) - 1) << exponent(field)));
    return to_floats(
        hn::BitCast(kWords, hn::ShiftRight<32 - kBits>(hn::BitCast(kUnsignedWords, words))));
  }

  /// The factor that undoes `exponent` for each k of a word, repeated so that a vector can start at
  /// any of them.
  static constexpr std::array<float, kLanes + kCount> kUnits = [] {
    std::array<float, kLanes + kCount> units{};
    for (int field = 0; field < kCount; ++field) {
      for (size_t k = k_of(field); k < units.size(); k += kCount)
        units[k] = 1 / static_cast<float>(1 << exponent(field));
    }
    return units;
  }();
};

template <typename Action>
HWY_INLINE void with_fields(const WeightFormat& format, const Action& action) {
  format.bits == 4 ? action(Fields<4>()) : action(Fields<8>());
}

/// Writes the row's elements times their `kUnits`, and then the sum of each group's elements.
void prepare_row(const WeightFormat& format, std::span<const float> row, float* prepared) {
  with_fields(format, [&]<typename F>(F) HWY_ATTR {
    for (int64_t group = 0; group < format.groups; ++group) {
      const int64_t first = group * format.group_size;
      V sum = splat(0);
      for_each_vector(std::min(format.group_size, std::ssize(row) - first),
                      [&](int64_t at, int64_t count) HWY_ATTR {
                        const V x = load(row.data() + first + at, count);
                        sum = sum + x;
                        store(x * load(&F::kUnits[at % F::kCount]), prepared + first + at, count);
                      });
      prepared[format.k_size() + group] = sum_of_lanes(sum);
    }
  });
  std::fill(prepared + row.size(), prepared + format.k_size(), 0.0F);
}

void prepare_rows(const RowBlock& rows) {
  for (const Tile& tile : rows.tiles) {
    for (int32_t r = 0; r < tile.rows; ++r) {
      prepare_row(rows.format, std::span(rows.input + tile.input[r], rows.length),
                  rows.prepared + (tile.output[r] - rows.prepared_start));
    }
  }
}

template <typename F, int kRows, int kVectors>
HWY_NOINLINE void sum_gemv(const GemmBlock& gemm, Accumulators& acc) {
  // A single row has too few sums to cover the latency of adding to one.
  constexpr int kSets = kRows == 1 ? 2 : 1;
  const WeightPanel panel = gemm.weights;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r)
    rows[r] = static_cast<const float*>(gemm.input) + (gemm.tiles[0].input[r] - gemm.input_start);

  for (int64_t index = 0, at = 0; index < panel.format.groups; ++index) {
    const PanelGroup<kVectors> group(panel, index);
    V sums[kSets * kRows][kVectors];
    TAPER_UNROLL
    for (int r = 0; r < kSets * kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0);
    }
    const std::byte* from = group.words();
    for (const int64_t end = at + panel.format.group_size; at < end;
         at += F::kCount, from += kVectors * kVectorBytes) {
      prefetch_words<kVectors>(from);
      Words words[kVectors];
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) words[v] = F::unsigned_words(from + (v * kVectorBytes));
      TAPER_UNROLL
      for (int field = 0; field < F::kCount; ++field) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const V weights = F::in_place(words[v], field);
          TAPER_UNROLL
          for (int r = 0; r < kRows; ++r) {
            V& sum = sums[r + (field % kSets)][v];
            sum = hn::MulAdd(splat(rows[r][at + F::k_of(field)]), weights, sum);
          }
        }
      }
    }
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V excess = group.zero_points(v) + splat(F::kExcess);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V sum = kSets == 1 ? sums[r][v] : sums[0][v] + sums[kSets - 1][v];
        const V unscaled =
            hn::NegMulAdd(excess, splat(rows[r][panel.format.k_size() + index]), sum);
        const V earlier = index == 0 ? splat(0) : load(acc.at(r, v));
        store(hn::MulAdd(unscaled, group.scales(v), earlier), acc.at(r, v));
      }
    }
  }
}

void multiply_gemv(const GemmBlock& gemm) {
  const Tile& tile = gemm.tiles[0];
  const WeightPanel& weights = gemm.weights;
  Accumulators acc;
  std::ranges::fill(acc.input_params, QuantParams{1, 0});
  with_fields(weights.format, [&]<typename F>(F) HWY_ATTR {
    with_vectors(weights.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
      with_constant<kMaxGemvRows>(tile.rows, [&]<typename Rows>(Rows) HWY_ATTR {
        sum_gemv<F, Rows::value, Vectors::value>(gemm, acc);
      });
    });
  });
  store_floats(acc, tile, nullptr, weights.columns, gemm.to);
}

template <typename F, int kVectors>
void dequantize_k_range(const WeightPanel& panel, Interval k_range, float* out) {
  constexpr int64_t kWidth = kVectors * kLanes;
  for (int64_t at = k_range.begin; at < k_range.end;) {
    const int64_t index = at / panel.format.group_size;
    const int64_t first = index * panel.format.group_size;
    const PanelGroup<kVectors> group(panel, index);
    const std::byte* from = group.words() + ((at - first) / F::kCount * kVectors * kVectorBytes);
    for (const int64_t end = std::min(k_range.end, first + panel.format.group_size); at < end;
         at += F::kCount, out += F::kCount * kWidth) {
      prefetch_words<kVectors>(from);
      for (int v = 0; v < kVectors; ++v, from += kVectorBytes) {
        const Words words = F::unsigned_words(from);
        const V excess = group.zero_points(v) + splat(F::kExcess);
        const V scales = group.scales(v);
        TAPER_UNROLL
        for (int field = 0; field < F::kCount; ++field) {
          const V unscaled =
              hn::MulSub(F::in_place(words, field), splat(F::kUnits[F::k_of(field)]), excess);
          store(unscaled * scales, out + (F::k_of(field) * kWidth) + (v * kLanes));
        }
      }
    }
  }
}

void widen_all(const WeightPanel& weights, Interval k_range, float* panel) {
  with_fields(weights.format, [&]<typename F>(F) HWY_ATTR {
    with_vectors(weights.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
      dequantize_k_range<F, Vectors::value>(weights, k_range, panel);
    });
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(prepare_rows);
HWY_EXPORT(multiply_gemv);
HWY_EXPORT(widen_all);

constexpr Microkernel kWeightOnlyKernel{
    .name = "float ",
    .multiply = multiply_floats,
    .cuts = Microkernel::BetweenWords,
    .unpack = [](const WeightPanel& weights, Interval k_range, float* panel) {
      HWY_DYNAMIC_DISPATCH(widen_all)(weights, k_range, panel);
    }};

constexpr Microkernel kWeightOnlyGemvKernel{
    .name = "float ",
    .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply_gemv)(gemm); },
    .cuts = Microkernel::Nowhere,
    .prepare = [](const RowBlock& rows) { HWY_DYNAMIC_DISPATCH(prepare_rows)(rows); },
    .prepared_length = [](const WeightFormat& format,
                          int64_t /*length*/) { return format.k_size() + format.groups; }};

}  // namespace taper::cpu
#endif
