#include "engines/vulkan/steps/quantized_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/integers.h"

namespace taper::vulkan {
namespace {

constexpr int64_t kVectorWords = 4;

/// A row is its weights from the low bits up, and then each group's scale and perhaps its zero
/// point. Both parts are padded to whole vectors, which a GEMV loads at once.
struct Format {
  int64_t bits;
  bool has_zero_points;
  bool is_uneven;
  int64_t k_size;
  int64_t groups;

  int64_t vector_weights() const { return 32 * kVectorWords / bits; }
  int64_t weight_words() const { return ceil_div(k_size, vector_weights()) * kVectorWords; }
  int64_t row_words() const {
    return weight_words() + round_up((has_zero_points ? 2 : 1) * groups, kVectorWords);
  }
};

/// The bits that stand for each integer, by its byte.
std::array<uint8_t, 256> fields_of(const Format& format) {
  const prim::Unpack unpacking{format.bits, false, format.is_uneven};
  const int half = 1 << (format.bits - 1);
  std::array<uint8_t, 256> fields{};
  for (int field = -half; field < half; ++field)
    fields[static_cast<uint8_t>(unpacking.level(field))] = field & ((2 * half) - 1);
  return fields;
}

Tensor pack(const QuantizedWeight& weight, const Format& format) {
  const Tensor stored = weight.integers();
  const Tensor rows = contiguous(view_of(stored, Layout::of(stored).permute({1, 0})));
  const Tensor scales = weight.scales();
  const Tensor zero_points = weight.zero_points();
  Tensor packed(DType::Int32, {weight.channels(), format.row_words()});

  auto* row = static_cast<uint32_t*>(packed.mutable_data());
  std::fill_n(row, packed.element_count(), 0);
  const auto* integer = static_cast<const uint8_t*>(rows.data());
  const auto* scale = static_cast<const float*>(scales.data());
  const auto* zero_point = static_cast<const float*>(zero_points.data());
  const std::array<uint8_t, 256> fields = fields_of(format);
  for (int64_t channel = 0; channel < weight.channels(); ++channel, row += format.row_words()) {
    for (int64_t bit = 0; bit < format.k_size * format.bits; bit += format.bits)
      row[bit / 32] |= uint32_t{fields[*integer++]} << (bit % 32);
    uint32_t* word = row + format.weight_words();
    for (int64_t group = 0; group < format.groups; ++group) {
      *word++ = std::bit_cast<uint32_t>(*scale++);
      if (format.has_zero_points) *word++ = std::bit_cast<uint32_t>(*zero_point++);
    }
  }
  return packed;
}

}  // namespace

Place load_quantized_weight(Planner& planner, const QuantizedWeight& weight, Launch& launch) {
  const bool is_uneven = weight.has_uneven_nibbles();
  const Format format{is_uneven || weight.fits_in_nibbles() ? 4 : 8, !weight.is_symmetric(),
                      is_uneven, weight.k_size(), weight.groups()};
  const int64_t group = weight.groups() > 1 ? weight.group_size() : 0;
  launch.kernel.choices.insert({{"kRightBits", format.bits},
                                {"kRightGroup", group},
                                {"kRightRun", std::gcd(group, format.vector_weights())},
                                {"kRightHasZeroPoints", format.has_zero_points ? 1 : 0},
                                {"kRightIsUneven", is_uneven ? 1 : 0}});
  return planner.packed(weight.id(), {weight.channels(), format.row_words()},
                        [weight, format] { return pack(weight, format); });
}

}  // namespace taper::vulkan
