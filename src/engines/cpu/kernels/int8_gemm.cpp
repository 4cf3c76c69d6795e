// The product of quantized rows and quantized weights.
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

/// Adds the terms of one row of words.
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

/// Totals hold integers until they are scaled.
HWY_INLINE void store_words(Words sums, float* total) { store(hn::BitCast(kFloats, sums), total); }

/// With one group, it leaves the sums unscaled.
template <typename Dots, int kBits, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const Int8Gemm& product, const Tile& tile, Totals& totals) {
  constexpr int64_t kWordTerms = 32 / kBits;
  const WeightPanel panel = product.weights;
  const std::span runs(product.runs + tile.first_run, product.runs + tile.end_run);
  const uint8_t* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = product.input + tile.input[r];

  for (int64_t index = 0; index < panel.format.groups; ++index) {
    const PanelGroup<kVectors> group(panel, index);
    const Interval terms{index * panel.format.group_size, (index + 1) * panel.format.group_size};
    Words sums[kRows][kVectors];
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kWords);
    }
    for (const Run& run : runs) {
      const int64_t first = std::max<int64_t>(run.k, terms.begin);
      const int64_t end = run.offset + (std::min<int64_t>(run.k + run.length, terms.end) - run.k);
      const std::byte* words =
          group.words() + ((first - terms.begin) * kVectors * kVectorBytes / kWordTerms);
      for (int64_t at = run.offset + (first - run.k); at < end;
           at += kWordTerms, words += kVectors * kVectorBytes) {
        if constexpr (kRows <= 2) prefetch_words<kVectors>(words);
        add_words<Dots, kBits>(sums, rows, at, words);
      }
    }
    if (panel.format.groups == 1) {
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) store_words(sums[r][v], totals.at(r, v));
      }
      return;
    }
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V scales = group.scales(v);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V earlier = index == 0 ? splat(0) : load(totals.at(r, v));
        store(hn::MulAdd(to_floats(sums[r][v]), scales, earlier), totals.at(r, v));
      }
    }
  }
}

/// The words of a tile's input on which a quick method may saturate. After a ReLU they are rare,
/// and mending their sums costs less than an exact method would.
template <typename Dots>
class LargeWords {
 public:
  /// Returns false if there are too many.
  HWY_INLINE bool find(const Int8Gemm& product, const Tile& tile) {
    const int64_t most = std::min(kMost, product.weights.format.terms() / kTermsToPayForOne);
    for (const Run& run : std::span(product.runs + tile.first_run, product.runs + tile.end_run)) {
      for (int32_t r = 0; r < tile.rows; ++r) {
        const uint8_t* bytes = product.input + tile.input[r] + run.offset;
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
  HWY_INLINE void mend(const WeightPanel& panel, Totals& totals) const {
    const PanelGroup<kVectors> group(panel, 0);
    for (const Word& word : std::span(words_).first(count_)) {
      const Words x = splat_word(word.bytes);
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words w = load_words(group.words() + (((word.index * kVectors) + v) * kVectorBytes));
        Words lost = hn::Neg(Dots::Quick::add(hn::Zero(kWords), x, w));
        for (int part = 0; part < Dots::kParts; ++part)
          lost = Dots::add(lost, Dots::inputs(x, part), Dots::weights(w, part));
        float* total = totals.at(word.row, v);
        store_words(load_words(total) + lost, total);
      }
    }
  }

 private:
  static constexpr int64_t kMost = 128;
  static constexpr int64_t kTermsToPayForOne = 12;

  struct Word {
    const uint8_t* bytes;
    int64_t index;
    int32_t row;
  };

  std::array<Word, kMost + 1> words_;
  int64_t count_ = 0;
};

template <typename Dots, int kBits, int kVectors>
HWY_INLINE void sum_exactly(const Int8Gemm& product, const Tile& tile, Totals& totals) {
  const auto sum_by = [&]<typename Method>(Method) HWY_ATTR {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      sum_tile<Method, kBits, decltype(rows)::value, kVectors>(product, tile, totals);
    });
  };
  if constexpr (kBits == 8 && requires { typename Dots::Quick; }) {
    if (LargeWords<Dots> large; product.weights.format.groups == 1 && large.find(product, tile)) {
      sum_by(typename Dots::Quick());
      return large.template mend<kVectors>(product.weights, totals);
    }
  }
  sum_by(Dots());
}

/// Calls `finish(vectors, tile, totals)` for each tile.
template <typename Finish>
HWY_INLINE void sum_tiles(const Int8Gemm& product, const Finish& finish) {
  with_best_dots([&]<typename Dots>(Dots) HWY_ATTR {
    with_vectors(product.weights.columns, [&]<typename Vectors>(Vectors vectors) HWY_ATTR {
      Totals totals;
      for (const Tile& tile : product.tiles) {
        product.weights.format.bits == 4
            ? sum_exactly<Dots, 4, Vectors::value>(product, tile, totals)
            : sum_exactly<Dots, 8, Vectors::value>(product, tile, totals);
        finish(vectors, tile, totals);
      }
    });
  });
}

int32_t offset_of_inputs() {
  int32_t offset = 0;
  with_best_dots([&]<typename Dots>(Dots) { offset = Dots::kInputOffset; });
  return offset;
}

void multiply_to_floats(const Int8Gemm& product, const InputQuantization& grid,
                        const FloatOutput& to) {
  const auto offset = static_cast<float>(offset_of_inputs());
  sum_tiles(product, [&]<typename Vectors>(Vectors, const Tile& tile, Totals& totals) HWY_ATTR {
    const PanelGroup<Vectors::value> group(product.weights, 0);
    for (int32_t r = 0; r < tile.rows; ++r) {
      for (int v = 0; v < Vectors::value && product.weights.format.groups == 1; ++v)
        store(to_floats(load_words(totals.at(r, v))) * group.scales(v), totals.at(r, v));
      const void* affine = grid.affine;
      if (affine == nullptr) affine = product.input + tile.input[r] - sizeof(QuantParams);
      std::memcpy(&totals.affines[r], affine, sizeof(QuantParams));
      totals.affines[r].zero_point -= offset;
    }
    deliver(totals, tile, grid.weight_sums + (tile.region * grid.region_stride),
            product.weights.columns, to);
  });
}

template <bool kAddsResidual, int kVectors>
HWY_NOINLINE void requantize(Totals& totals, const Tile& tile, int64_t columns,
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
    V steps[kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      steps[v] = hn::MulAdd(to_floats(load_words(totals.at(r, v))), gains[v], offsets[v]);
      if constexpr (kAddsResidual) {
        const V other = load_bytes(to.residual + at + (v * kLanes),
                                   v == kVectors - 1 ? columns - (v * kLanes) : kLanes);
        steps[v] = hn::MulAdd(first.rounded(steps[v]), splat(to.sum.own_gain),
                              hn::MulAdd(other, splat(to.sum.gain), splat(to.sum.offset)));
      }
    }
    last.store_row(steps, to.output + at, columns);
  }
}

void multiply_to_bytes(const Int8Gemm& product, const Requantization& to) {
  sum_tiles(product, [&]<typename Vectors>(Vectors, const Tile& tile, Totals& totals) HWY_ATTR {
    to.residual != nullptr
        ? requantize<true, Vectors::value>(totals, tile, product.weights.columns, to)
        : requantize<false, Vectors::value>(totals, tile, product.weights.columns, to);
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(offset_of_inputs);
HWY_EXPORT(multiply_to_floats);
HWY_EXPORT(multiply_to_bytes);

int32_t input_byte_offset() { return HWY_DYNAMIC_DISPATCH(offset_of_inputs)(); }

void int8_gemm(const Int8Gemm& product, const InputQuantization& grid, const FloatOutput& to) {
  HWY_DYNAMIC_DISPATCH(multiply_to_floats)(product, grid, to);
}

void int8_gemm(const Int8Gemm& product, const Requantization& to) {
  HWY_DYNAMIC_DISPATCH(multiply_to_bytes)(product, to);
}

}  // namespace taper::cpu
#endif
