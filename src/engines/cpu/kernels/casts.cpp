// The common casts between stored elements and registers. The compiler vectorizes the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/casts.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "base/elements.h"
#include "engines/cpu/kernels/bytes-inl.h"
#include "engines/cpu/kernels/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

template <typename From, typename To, typename Function = std::identity>
HWY_INLINE void convert(const void* source, void* target, int64_t count, Function function = {}) {
  const auto* from = static_cast<const From*>(source);
  auto* __restrict to = static_cast<To*>(target);
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  for (int64_t k = 0; k < count; ++k) to[k] = static_cast<To>(function(from[k]));
}

constexpr auto kIsTrue = [](auto x) TAPER_INLINE { return x != 0 ? 1 : 0; };

void to_floats(DType dtype, const void* from, std::span<float> to) {
  const int64_t count = std::ssize(to);
  int64_t done = 0;
  switch (dtype) {
    case DType::Bool: return convert<uint8_t, float>(from, to.data(), count, kIsTrue);
    case DType::BFloat16:
      return convert<uint16_t, float>(from, to.data(), count, [](uint32_t bits) TAPER_INLINE {
        return __builtin_bit_cast(float, bits << 16);
      });
    case DType::Float16:
      for (; kWidensFloat16 && done + kLanes <= count; done += kLanes)
        store(load_as<DType::Float16>(from, done), &to[done]);
      break;
    case DType::UInt8: return convert<uint8_t, float>(from, to.data(), count);
    case DType::Int8: return convert<int8_t, float>(from, to.data(), count);
    case DType::Int16: return convert<int16_t, float>(from, to.data(), count);
    case DType::Int32: return convert<int32_t, float>(from, to.data(), count);
    default: break;
  }
  load_elements<float>(dtype, from, done, 1, to.subspan(done));
}

void to_integers(DType dtype, const void* from, std::span<int64_t> to) {
  const int64_t count = std::ssize(to);
  switch (dtype) {
    case DType::Bool: return convert<uint8_t, int64_t>(from, to.data(), count, kIsTrue);
    case DType::UInt8: return convert<uint8_t, int64_t>(from, to.data(), count);
    case DType::Int8: return convert<int8_t, int64_t>(from, to.data(), count);
    case DType::Int16: return convert<int16_t, int64_t>(from, to.data(), count);
    case DType::Int32: return convert<int32_t, int64_t>(from, to.data(), count);
    default: load_elements<int64_t>(dtype, from, 0, 1, to);
  }
}

/// Returns false unless the dtype is an integer's. `function` gives one that is at least as wide.
template <typename From, typename Function = std::identity>
HWY_INLINE bool store_integers(std::span<const From> from, DType dtype, void* to,
                               Function function = {}) {
  const int64_t count = std::ssize(from);
  switch (dtype) {
    case DType::UInt8:
    case DType::Int8: convert<From, uint8_t>(from.data(), to, count, function); break;
    case DType::Int16: convert<From, int16_t>(from.data(), to, count, function); break;
    case DType::Int32: convert<From, int32_t>(from.data(), to, count, function); break;
    case DType::Int64: convert<From, int64_t>(from.data(), to, count, function); break;
    default: return false;
  }
  return true;
}

bool all_fit_int32(std::span<const float> x) {
  int misfits = 0;
  for (const float value : x) misfits |= std::abs(value) < 0x1p31F ? 0 : 1;
  return misfits == 0;
}

HWY_INLINE uint32_t round_to_bfloat(uint32_t bits) {
  const bool is_nan = (bits & INT32_MAX) > 0x7F800000;
  return is_nan ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

void from_floats(std::span<const float> from, DType dtype, void* to) {
  const int64_t count = std::ssize(from);
  if (dtype == DType::Bool) return convert<float, uint8_t>(from.data(), to, count, kIsTrue);
  if (dtype == DType::BFloat16) {
    return convert<float, uint16_t>(from.data(), to, count, [](float x) HWY_ATTR TAPER_INLINE {
      return round_to_bfloat(__builtin_bit_cast(uint32_t, x));
    });
  }
  if (is_integer(dtype) && all_fit_int32(from) &&
      store_integers(from, dtype, to, [](float x) TAPER_INLINE { return static_cast<int32_t>(x); }))
    return;
  int64_t done = 0;
  for (; kConvertsFloat16 && dtype == DType::Float16 && done + kLanes <= count; done += kLanes) {
    hn::StoreU(hn::DemoteTo(Halves(), load(&from[done])), Halves(),
               static_cast<hwy::float16_t*>(to) + done);
  }
  store_elements<float>(from.subspan(done), dtype, to, done);
}

void from_integers(std::span<const int64_t> from, DType dtype, void* to) {
  const int64_t count = std::ssize(from);
  if (dtype == DType::Bool) return convert<int64_t, uint8_t>(from.data(), to, count, kIsTrue);
  if (dtype == DType::Float32) return convert<int64_t, float>(from.data(), to, count);
  if (!store_integers(from, dtype, to)) store_elements<int64_t>(from, dtype, to, 0);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(to_floats);
HWY_EXPORT(to_integers);
HWY_EXPORT(from_floats);
HWY_EXPORT(from_integers);

void widen_run(DType dtype, const void* from, std::span<float> to) {
  HWY_DYNAMIC_DISPATCH(to_floats)(dtype, from, to);
}

void widen_run(DType dtype, const void* from, std::span<int64_t> to) {
  HWY_DYNAMIC_DISPATCH(to_integers)(dtype, from, to);
}

void widen_run(DType dtype, const void* from, std::span<double> to) {
  load_elements<double>(dtype, from, 0, 1, to);
}

void narrow_run(std::span<const float> from, DType dtype, void* to) {
  HWY_DYNAMIC_DISPATCH(from_floats)(from, dtype, to);
}

void narrow_run(std::span<const int64_t> from, DType dtype, void* to) {
  HWY_DYNAMIC_DISPATCH(from_integers)(from, dtype, to);
}

void narrow_run(std::span<const double> from, DType dtype, void* to) {
  store_elements<double>(from, dtype, to, 0);
}

}  // namespace taper::cpu
#endif
