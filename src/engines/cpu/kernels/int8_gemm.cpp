// The integer GEMM microkernel: uint8 activations times int8 or int4 weights.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/int8_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE const uint8_t* row_of(const GemmBlock& gemm, const Tile& tile, int row) {
  return static_cast<const uint8_t*>(gemm.input) + tile.input[row];
}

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
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = pinned(Dots::add(sums[r][v], x, columns[v]));
      }
      // Loading again is cheaper than the registers that would keep the words for the next part.
      if constexpr (Dots::kParts > 1) asm("" ::: "memory");
    }
  }
}

#if HWY_ARCH_ARM_A64

/// Accumulates two rows of words, or with `kBytes` of 4 just one, as products of 2x8 matrices. Each
/// vector of `blocks` has the sums of two rows and two columns.
template <size_t kBytes, int kRows, int kPairs, int kBlocks>
HWY_INLINE void add_matrices(Words (&blocks)[kPairs][kBlocks], const uint8_t* const (&rows)[kRows],
                             int64_t at, const std::byte* words) {
  constexpr int kVectors = kBlocks / 2;
  const hn::Repartition<uint64_t, Floats> halves;
  const auto row = [&](int r) HWY_ATTR TAPER_INLINE {
    uint64_t bytes = 0;
    std::memcpy(&bytes, rows[std::min(r, kRows - 1)] + at, kBytes);
    return hn::Set(halves, bytes);
  };
  Words inputs[kPairs];
  TAPER_UNROLL
  for (int p = 0; p < kPairs; ++p)
    inputs[p] = hn::BitCast(kWords, hn::InterleaveLower(halves, row(2 * p), row((2 * p) + 1)));
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Words first = load_words(words + (v * kVectorBytes));
    const Words second = kBytes == 8 ? load_words(words + ((kVectors + v) * kVectorBytes)) : first;
    const Words columns[] = {hn::InterleaveLower(kWords, first, second),
                             hn::InterleaveUpper(kWords, first, second)};
    TAPER_UNROLL
    for (int k = 0; k < 2 * kPairs; ++k) {
      Words& block = blocks[k / 2][(2 * v) + (k % 2)];
      block = MatrixDots::add_matrices(block, inputs[k / 2], columns[k % 2]);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void sum_as_matrices(MatrixDots /*method*/, Words (&sums)[kRows][kVectors],
                                const uint8_t* const (&rows)[kRows], const auto& for_each_run) {
  constexpr int kPairs = (kRows + 1) / 2;
  Words blocks[kPairs][2 * kVectors];
  TAPER_UNROLL
  for (int k = 0; k < 2 * kPairs * kVectors; ++k) blocks[k % kPairs][k / kPairs] = hn::Zero(kWords);
  for_each_run([&](int64_t at, int64_t end, const std::byte* words) HWY_ATTR TAPER_INLINE {
    for (; at + 8 <= end; at += 8, words += 2 * kVectors * kVectorBytes)
      add_matrices<8>(blocks, rows, at, words);
    if (at < end) add_matrices<4>(blocks, rows, at, words);
  });
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) {
    const int r = k / kVectors;
    const Words* pair = &blocks[r / 2][2 * (k % kVectors)];
    sums[r][k % kVectors] = r % 2 == 0 ? hn::ConcatLowerLower(kWords, pair[1], pair[0])
                                       : hn::ConcatUpperUpper(kWords, pair[1], pair[0]);
  }
}

#endif

/// Accumulators hold integers until they are scaled.
HWY_INLINE void store_words(Words sums, float* accumulator) {
  store(hn::BitCast(kFloats, sums), accumulator);
}

/// Computes a tile's accumulators. With one group of weights, they are left unscaled.
template <typename Dots, int kBits, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const GemmBlock& gemm, const Tile& tile, Accumulators& acc) {
  constexpr int64_t kValuesPerWord = 32 / kBits;
  constexpr int64_t kRowBytes = kVectors * kVectorBytes;
  const WeightPanel panel = gemm.weights;
  const std::span runs(gemm.runs + tile.first_run, gemm.runs + tile.end_run);
  const uint8_t* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = row_of(gemm, tile, std::min(r, tile.rows - 1));

  for (int64_t index = 0; index < panel.format.groups; ++index) {
    const PanelGroup<kVectors> group(panel, index);
    const Interval k_range{index * panel.format.group_size, (index + 1) * panel.format.group_size};
    // Calls `add(at, end, words)` for the part of each run that lies in the group.
    const auto for_each_run = [&](const auto& add) HWY_ATTR TAPER_INLINE {
      for (const Run& run : runs) {
        const int64_t first = std::max<int64_t>(run.k, k_range.begin);
        add(run.offset + (first - run.k),
            run.offset + (std::min<int64_t>(run.k + run.length, k_range.end) - run.k),
            group.words() + ((first - k_range.begin) * kRowBytes / kValuesPerWord));
      }
    };
    Words sums[kRows][kVectors];
    if constexpr (kBits == 8 && kRows > 2 && requires { &Dots::add_matrices; }) {
      sum_as_matrices(Dots(), sums, rows, for_each_run);
    } else {
      TAPER_UNROLL
      for (int k = 0; k < kRows * kVectors; ++k)
        sums[k / kVectors][k % kVectors] = hn::Zero(kWords);
      for_each_run([&](int64_t at, int64_t end, const std::byte* words) HWY_ATTR TAPER_INLINE {
        for (; at < end; at += kValuesPerWord, words += kRowBytes) {
          if constexpr (kRows <= 3) prefetch_words<kVectors>(words);
          add_words<Dots, kBits>(sums, rows, at, words);
        }
      });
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
  HWY_INLINE bool find(const GemmBlock& gemm, const Tile& tile) {
    const int64_t most = std::min(kMost, gemm.weights.format.k_size() / kMinKPerWord);
    for (const Run& run : std::span(gemm.runs + tile.first_run, gemm.runs + tile.end_run)) {
      for (int32_t r = 0; r < tile.rows; ++r) {
        const uint8_t* bytes = row_of(gemm, tile, r) + run.offset;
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
HWY_INLINE void sum_exactly(const GemmBlock& gemm, const Tile& tile, Accumulators& acc) {
  const auto sum_by = [&]<typename Method>(Method) HWY_ATTR {
    with_height<kIsRareWithoutDots && Dots::kParts != 1>(tile.rows, [&](auto rows) HWY_ATTR {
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
HWY_INLINE void sum_tiles(const GemmBlock& gemm, const Finish& finish) {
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

void multiply_to_floats(const GemmBlock& gemm) {
  const Int8Scaling& scaling = *gemm.int8;
  const auto offset = static_cast<float>(offset_of_inputs());
  sum_tiles(gemm, [&]<typename Vectors>(Vectors, const Tile& tile, Accumulators& acc) HWY_ATTR {
    const PanelGroup<Vectors::value> group(gemm.weights, 0);
    for (int32_t r = 0; r < tile.rows; ++r) {
      for (int v = 0; v < Vectors::value && gemm.weights.format.groups == 1; ++v)
        store(to_floats(load_words(acc.at(r, v))) * group.scales(v), acc.at(r, v));
      const void* params = scaling.params;
      if (params == nullptr) params = row_of(gemm, tile, r) - sizeof(QuantParams);
      std::memcpy(&acc.input_params[r], params, sizeof(QuantParams));
      acc.input_params[r].zero_point -= offset;
    }
    store_floats(acc, tile,
                 scaling.weight_sums + (tile.region * scaling.region_stride) + gemm.column,
                 gemm.weights.columns, gemm.to);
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

void multiply_to_uint8(const GemmBlock& gemm, Requantization to) {
  to.output += gemm.column;
  to.gains += gemm.column;
  to.offsets += gemm.column;
  if (to.residual != nullptr) to.residual += gemm.column;
  sum_tiles(gemm, [&]<typename Vectors>(Vectors, const Tile& tile, Accumulators& acc) HWY_ATTR {
    to.residual != nullptr ? requantize<true, Vectors::value>(acc, tile, gemm.weights.columns, to)
                           : requantize<false, Vectors::value>(acc, tile, gemm.weights.columns, to);
  });
}

void multiply_bytes(const GemmBlock& gemm) {
  const std::optional<Requantization>& to = gemm.int8->requantization;
  to ? multiply_to_uint8(gemm, *to) : multiply_to_floats(gemm);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(offset_of_inputs);
HWY_EXPORT(multiply_bytes);

int32_t input_offset() { return HWY_DYNAMIC_DISPATCH(offset_of_inputs)(); }

constexpr Microkernel kInt8Kernel{
    .name = "int8 ",
    .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply_bytes)(gemm); },
    .cuts = Microkernel::Nowhere,
    .input_bytes = 1};

}  // namespace taper::cpu
#endif
