// The integer GEMM microkernel: uint8 activations times int8 or int4 weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/int8_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Words splat_word(const uint8_t* bytes) {
  int32_t word;
  std::memcpy(&word, bytes, sizeof(word));
  return hn::Set(kWords, word);
}

/// Accumulates one row of words: 4 elements of K, or 8 at 4 bits.
template <typename Dots, int kBits, int kRows, int kVectors>
HWY_INLINE void add_words(Words (&sums)[kRows][kVectors], const uint8_t* const (&rows)[kRows],
                          int64_t at, const std::byte* words) {
  if constexpr (kBits == 4) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Words packed = load_words(words + (v * kVectorBytes));
      const Words first = signed_nibbles(packed, false);
      const Words second = signed_nibbles(packed, true);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] = Dots::add_nibbles(sums[r][v], splat_word(rows[r] + at), first,
                                       splat_word(rows[r] + at + 4), second);
      }
    }
  } else {
    TAPER_UNROLL
    for (int part = 0; part < Dots::kParts; ++part) {
      Words columns[kVectors];
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        columns[v] = Dots::weights(load_words(words + (v * kVectorBytes)), part);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Words x = Dots::inputs(splat_word(rows[r] + at), part);
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Dots::add(sums[r][v], x, columns[v]);
      }
      // Loading again is cheaper than the registers that would keep the words for the next part.
      if constexpr (Dots::kParts > 1) asm("" ::: "memory");
    }
  }
}

/// Accumulators hold integers until they are scaled.
HWY_INLINE void store_words(Words sums, float* accumulator) {
  store(hn::BitCast(kFloats, sums), accumulator);
}

/// Computes a tile's accumulators. With one group of weights, they are left unscaled.
template <typename Dots, int kBits, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const Int8Gemm& gemm, const Tile& tile, Accumulators& acc) {
  constexpr int64_t kValuesPerWord = 32 / kBits;
  const WeightPanel panel = gemm.weights;
  const std::span runs(gemm.runs + tile.first_run, gemm.runs + tile.end_run);
  const uint8_t* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = gemm.input + tile.input[r];

  for (int64_t index = 0; index < panel.format.groups; ++index) {
    const PanelGroup<kVectors> group(panel, index);
    const Interval k_range{index * panel.format.group_size, (index + 1) * panel.format.group_size};
    Words sums[kRows][kVectors];
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kWords);
    }
    for (const Run& run : runs) {
      const int64_t first = std::max<int64_t>(run.k, k_range.begin);
      const int64_t end = run.offset + (std::min<int64_t>(run.k + run.length, k_range.end) - run.k);
      const std::byte* words =
          group.words() + ((first - k_range.begin) * kVectors * kVectorBytes / kValuesPerWord);
      for (int64_t at = run.offset + (first - run.k); at < end;
           at += kValuesPerWord, words += kVectors * kVectorBytes) {
        if constexpr (kRows <= 2) prefetch_words<kVectors>(words);
        add_words<Dots, kBits>(sums, rows, at, words);
      }
    }
    if (panel.format.groups == 1) {
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) store_words(sums[r][v], acc.at(r, v));
      }
      return;
    }
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V scales = group.scales(v);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V earlier = index == 0 ? splat(0) : load(acc.at(r, v));
        store(hn::MulAdd(to_floats(sums[r][v]), scales, earlier), acc.at(r, v));
      }
    }
  }
}

/// The words of a tile's input on which a quick method may saturate. After a ReLU they are rare,
/// and correcting their sums costs less than an exact method would.
template <typename Dots>
class LargeWords {
 public:
  /// Returns false if there are too many.
  HWY_INLINE bool find(const Int8Gemm& gemm, const Tile& tile) {
    const int64_t most = std::min(kMost, gemm.weights.format.k_size() / kMinKPerWord);
    for (const Run& run : std::span(gemm.runs + tile.first_run, gemm.runs + tile.end_run)) {
      for (int32_t r = 0; r < tile.rows; ++r) {
        const uint8_t* bytes = gemm.input + tile.input[r] + run.offset;
        for_each_vector(run.length / 4, [&](int64_t at, int64_t count) HWY_ATTR {
          const V words = load(reinterpret_cast<const float*>(bytes) + at, count);
          const auto large = Dots::Quick::are_large(hn::BitCast(kWords, words));
          if (HWY_LIKELY(hn::AllFalse(kWords, large))) return;
          uint64_t lanes = 0;
          hn::StoreMaskBits(kWords, large, reinterpret_cast<uint8_t*>(&lanes));
          for (; lanes != 0 && count_ <= most; lanes &= lanes - 1) {
            const int64_t word = at + std::countr_zero(lanes);
            words_[count_++] = {bytes + (4 * word), (run.k / 4) + word, r};
          }
        });
        if (count_ > most) return false;
      }
    }
    return true;
  }

  template <int kVectors>
  HWY_INLINE void correct(const WeightPanel& panel, Accumulators& acc) const {
    const PanelGroup<kVectors> group(panel, 0);
    for (const Word& word : std::span(words_).first(count_)) {
      const Words x = splat_word(word.bytes);
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words w = load_words(group.words() + (((word.index * kVectors) + v) * kVectorBytes));
        Words lost = hn::Neg(Dots::Quick::add(hn::Zero(kWords), x, w));
        for (int part = 0; part < Dots::kParts; ++part)
          lost = Dots::add(lost, Dots::inputs(x, part), Dots::weights(w, part));
        float* accumulator = acc.at(word.row, v);
        store_words(load_words(accumulator) + lost, accumulator);
      }
    }
  }

 private:
  static constexpr int64_t kMost = 128;
  static constexpr int64_t kMinKPerWord = 12;

  struct Word {
    const uint8_t* bytes;
    int64_t index;
    int32_t row;
  };

  std::array<Word, kMost + 1> words_;
  int64_t count_ = 0;
};

template <typename Dots, int kBits, int kVectors>
HWY_INLINE void sum_exactly(const Int8Gemm& gemm, const Tile& tile, Accumulators& acc) {
  const auto sum_by = [&]<typename Method>(Method) HWY_ATTR {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      sum_tile<Method, kBits, decltype(rows)::value, kVectors>(gemm, tile, acc);
    });
  };
  if constexpr (kBits == 8 && requires { typename Dots::Quick; }) {
    if (LargeWords<Dots> large; gemm.weights.format.groups == 1 && large.find(gemm, tile)) {
      sum_by(typename Dots::Quick());
      return large.template correct<kVectors>(gemm.weights, acc);
    }
  }
  sum_by(Dots());
}

/// Calls `finish(vectors, tile, acc)` for each tile.
template <typename Finish>
HWY_INLINE void sum_tiles(const Int8Gemm& gemm, const Finish& finish) {
  with_best_dots([&]<typename Dots>(Dots) HWY_ATTR {
    with_vectors(gemm.weights.columns, [&]<typename Vectors>(Vectors vectors) HWY_ATTR {
      Accumulators acc;
      for (const Tile& tile : gemm.tiles) {
        gemm.weights.format.bits == 4 ? sum_exactly<Dots, 4, Vectors::value>(gemm, tile, acc)
                                      : sum_exactly<Dots, 8, Vectors::value>(gemm, tile, acc);
        finish(vectors, tile, acc);
      }
    });
  });
}

int32_t offset_of_inputs() {
  int32_t offset = 0;
  with_best_dots([&]<typename Dots>(Dots) { offset = Dots::kInputOffset; });
  return offset;
}

void multiply_to_floats(const Int8Gemm& gemm, const InputQuantization& quantization,
                        const FloatOutput& to) {
  const auto offset = static_cast<float>(offset_of_inputs());
  sum_tiles(gemm, [&]<typename Vectors>(Vectors, const Tile& tile, Accumulators& acc) HWY_ATTR {
    const PanelGroup<Vectors::value> group(gemm.weights, 0);
    for (int32_t r = 0; r < tile.rows; ++r) {
      for (int v = 0; v < Vectors::value && gemm.weights.format.groups == 1; ++v)
        store(to_floats(load_words(acc.at(r, v))) * group.scales(v), acc.at(r, v));
      const void* params = quantization.params;
      if (params == nullptr) params = gemm.input + tile.input[r] - sizeof(QuantParams);
      std::memcpy(&acc.input_params[r], params, sizeof(QuantParams));
      acc.input_params[r].zero_point -= offset;
    }
    store_floats(acc, tile, quantization.weight_sums + (tile.region * quantization.region_stride),
                 gemm.weights.columns, to);
  });
}

template <bool kAddsResidual, int kVectors>
HWY_NOINLINE void requantize(Accumulators& acc, const Tile& tile, int64_t columns,
                             const Requantization& shared) {
  const Requantization to = shared;  // A copy that no store can alias.
  const Rounder first(to.range);
  const Rounder last(kAddsResidual ? to.sum.range : to.range);
  V gains[kVectors];
  V offsets[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    gains[v] = load(to.gains + (v * kLanes));
    offsets[v] = load(to.offsets + (tile.region * to.region_stride) + (v * kLanes));
  }
  for (int32_t r = 0, rows = tile.rows; r < rows; ++r) {
    const int32_t at = tile.output[r];
    V scaled[kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      scaled[v] = hn::MulAdd(to_floats(load_words(acc.at(r, v))), gains[v], offsets[v]);
      if constexpr (kAddsResidual) {
        const V other = load_bytes(to.residual + at + (v * kLanes),
                                   v == kVectors - 1 ? columns - (v * kLanes) : kLanes);
        scaled[v] = hn::MulAdd(first.rounded(scaled[v]), splat(to.sum.own_gain),
                               hn::MulAdd(other, splat(to.sum.gain), splat(to.sum.offset)));
      }
    }
    last.store_row(scaled, to.output + at, columns);
  }
}

void multiply_to_uint8(const Int8Gemm& gemm, const Requantization& to) {
  sum_tiles(gemm, [&]<typename Vectors>(Vectors, const Tile& tile, Accumulators& acc) HWY_ATTR {
    to.residual != nullptr ? requantize<true, Vectors::value>(acc, tile, gemm.weights.columns, to)
                           : requantize<false, Vectors::value>(acc, tile, gemm.weights.columns, to);
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(offset_of_inputs);
HWY_EXPORT(multiply_to_floats);
HWY_EXPORT(multiply_to_uint8);

int32_t input_offset() { return HWY_DYNAMIC_DISPATCH(offset_of_inputs)(); }

void int8_gemm(const Int8Gemm& gemm, const InputQuantization& quantization, const FloatOutput& to) {
  HWY_DYNAMIC_DISPATCH(multiply_to_floats)(gemm, quantization, to);
}

void int8_gemm(const Int8Gemm& gemm, const Requantization& to) {
  HWY_DYNAMIC_DISPATCH(multiply_to_uint8)(gemm, to);
}

}  // namespace taper::cpu
#endif
