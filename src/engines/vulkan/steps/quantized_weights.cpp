#include "engines/vulkan/steps/quantized_weights.h"

#include <array>
#include <bit>

#include "base/integers.h"

namespace taper::vulkan {
namespace {

/// Each group is its scale, perhaps its zero point, and its weights from the low bits up.
struct Format {
  int64_t bits;
  int64_t group_size;  ///< Padded to whole words.
  bool has_zero_points;
  bool is_uneven;

  int64_t group_words() const { return (has_zero_points ? 2 : 1) + (group_size * bits / 32); }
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
  Tensor packed(DType::Int32, {weight.channels(), weight.groups() * format.group_words()});

  auto* word = static_cast<uint32_t*>(packed.mutable_data());
  const auto* integers = static_cast<const uint8_t*>(rows.data());
  const std::array<uint8_t, 256> fields = fields_of(format);
  for (int64_t group = 0; group < scales.element_count();
       ++group, integers += weight.group_size()) {
    *word++ = std::bit_cast<uint32_t>(static_cast<const float*>(scales.data())[group]);
    if (format.has_zero_points)
      *word++ = std::bit_cast<uint32_t>(static_cast<const float*>(zero_points.data())[group]);
    for (int64_t k = 0; k < format.group_size; ++word) {
      *word = 0;
      for (int64_t shift = 0; shift < 32; shift += format.bits, ++k)
        *word |= k < weight.group_size() ? uint32_t{fields[integers[k]]} << shift : 0;
    }
  }
  return packed;
}

}  // namespace

Place load_quantized_weight(Planner& planner, const QuantizedWeight& weight, Launch& launch) {
  const bool fills_words = weight.groups() == 1 || weight.group_size() % 8 == 0;
  const bool is_uneven = fills_words && weight.has_uneven_nibbles();
  const int64_t bits = is_uneven || (fills_words && weight.fits_in_nibbles()) ? 4 : 8;
  const Format format{bits, round_up(weight.group_size(), 32 / bits), !weight.is_symmetric(),
                      is_uneven};
  launch.kernel.choices.insert({{"kRightBits", bits},
                                {"kRightGroup", weight.groups() > 1 ? format.group_size : 0},
                                {"kRightHasZeroPoints", format.has_zero_points ? 1 : 0},
                                {"kRightIsUneven", is_uneven ? 1 : 0}});
  return planner.packed(weight.id(), {weight.channels(), weight.groups() * format.group_words()},
                        [weight, format] { return pack(weight, format); });
}

}  // namespace taper::vulkan
