// The product of quantised rows and quantised weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/byte_gemm.cpp"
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

template <typename Dots, int kBits, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const ByteProduct& product, const Tile& tile, Totals& totals) {
  constexpr int64_t kWordTerms = 32 / kBits;
  const WeightPanel panel = product.weights;
  const std::span runs(product.runs + tile.first_run, product.runs + tile.end_run);
  const uint8_t* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = product.input + tile.input[r];

  for (int64_t index = 0; index < panel.format.groups; ++index) {
    const PanelGroup<kVectors> group(panel, index);
    const Interval terms{index * panel.format.group_terms, (index + 1) * panel.format.group_terms};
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
  HWY_INLINE bool find(const ByteProduct& product, const Tile& tile) {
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
        store(hn::MulAdd(to_floats(lost), group.scales(v), load(total)), total);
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
HWY_INLINE void sum_exactly(const ByteProduct& product, const Tile& tile, Totals& totals) {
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

template <typename Dots, int kBits, int kVectors>
void multiply_panel(const ByteProduct& product) {
  const Courier courier(product.to);
  Totals totals;
  for (const Tile& tile : product.tiles) {
    sum_exactly<Dots, kBits, kVectors>(product, tile, totals);
    for (int32_t r = 0; r < tile.rows; ++r) {
      const void* affine = product.affine;
      if (affine == nullptr) affine = product.input + tile.input[r] - sizeof(Affine);
      std::memcpy(&totals.affines[r], affine, sizeof(Affine));
      totals.affines[r].zero_point -= Dots::kInputOffset;
    }
    courier.deliver(totals, tile, product.weight_sums + (tile.region * product.sums_stride),
                    {0, product.weights.columns});
  }
}

void multiply_all(const ByteProduct& product) {
  with_best_dots([&]<typename Dots>(Dots) HWY_ATTR {
    with_vectors(product.weights.columns, [&](auto vectors) HWY_ATTR {
      constexpr int kVectors = decltype(vectors)::value;
      product.weights.format.bits == 4 ? multiply_panel<Dots, 4, kVectors>(product)
                                       : multiply_panel<Dots, 8, kVectors>(product);
    });
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply_all);

void multiply_bytes(const ByteProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_all)(product); }

}  // namespace taper::cpu
#endif
