// The kernel of rotary position embeddings.
#include "engines/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/rotation.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using Matrices = std::array<RotatedRows::Matrix, 2>;

bool have_unit_steps(const Matrices& pair) { return pair[0].step == 1 && pair[1].step == 1; }

bool are_interleaved(const Matrices& pair) {
  return pair[0].step == 2 && pair[1].step == 2 && pair[1].data == pair[0].data + 1 &&
         pair[0].stride == pair[1].stride;
}

void rotate_all(const RotatedRows& shared) {
  const RotatedRows rows = shared;  // A copy that no store can alias.
  const bool has_halves = have_unit_steps(rows.x) && have_unit_steps(rows.out);
  const bool has_vectors = have_unit_steps(rows.cos) && have_unit_steps(rows.sin) &&
                           (has_halves || (are_interleaved(rows.x) && are_interleaved(rows.out)));
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto at = [row](const RotatedRows::Matrix& matrix, int64_t column) {
      return matrix.data + (row * matrix.stride) + (column * matrix.step);
    };
    int64_t k = 0;
    for (; has_vectors && k + kLanes <= rows.length; k += kLanes) {
      V a;
      V b;
      if (has_halves) {
        a = load(at(rows.x[0], k));
        b = load(at(rows.x[1], k));
      } else {
        hn::LoadInterleaved2(kFloats, at(rows.x[0], k), a, b);
      }
      const V first = hn::NegMulAdd(b, load(at(rows.sin[0], k)), a * load(at(rows.cos[0], k)));
      const V second = hn::MulAdd(a, load(at(rows.sin[1], k)), b * load(at(rows.cos[1], k)));
      if (has_halves) {
        store(first, at(rows.out[0], k));
        store(second, at(rows.out[1], k));
      } else {
        hn::StoreInterleaved2(first, second, kFloats, at(rows.out[0], k));
      }
    }
    for (; k < rows.length; ++k) {
      const float a = *at(rows.x[0], k);
      const float b = *at(rows.x[1], k);
      *at(rows.out[0], k) = (a * *at(rows.cos[0], k)) - (b * *at(rows.sin[0], k));
      *at(rows.out[1], k) = (b * *at(rows.cos[1], k)) + (a * *at(rows.sin[1], k));
    }
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(rotate_all);

void rotate_rows(const RotatedRows& rows) { HWY_DYNAMIC_DISPATCH(rotate_all)(rows); }

}  // namespace taper::cpu
#endif
