// The FFT's butterflies. Lanes hold separate signals, so no radix needs a shuffle.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/fft.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/fft.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

struct Complex {
  // GCC compiles an implicit constructor without this instruction set, which fails on Arm.
  HWY_INLINE Complex() {}
  HWY_INLINE Complex(V x, V y) : real(x), imag(y) {}

  V real;
  V imag;
};

HWY_INLINE Complex get(const float* x, int64_t k) {
  return {load(x + (2 * k * kLanes)), load(x + (((2 * k) + 1) * kLanes))};
}

HWY_INLINE void put(Complex z, float* x, int64_t k) {
  store(z.real, x + (2 * k * kLanes));
  store(z.imag, x + (((2 * k) + 1) * kLanes));
}

HWY_INLINE Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
HWY_INLINE Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
HWY_INLINE Complex minus_i_times(Complex a, Complex b) {
  return {a.real + b.imag, a.imag - b.real};
}
HWY_INLINE Complex plus_i_times(Complex a, Complex b) { return {a.real - b.imag, a.imag + b.real}; }

HWY_INLINE Complex operator*(Complex z, std::complex<float> w) {
  return {hn::NegMulAdd(z.imag, splat(w.imag()), z.real * splat(w.real())),
          hn::MulAdd(z.real, splat(w.imag()), z.imag * splat(w.real()))};
}

HWY_INLINE Complex add_scaled(Complex sum, Complex z, float factor) {
  return {hn::MulAdd(z.real, splat(factor), sum.real), hn::MulAdd(z.imag, splat(factor), sum.imag)};
}

/// One stage on a block of `radix * part` numbers. `step` is the distance of its roots in the
/// table. A `kRadix` of 0 stands for any odd one.
template <int kRadix>
void butterflies(float* x, int64_t any_radix, int64_t part, const std::complex<float>* roots,
                 int64_t step) {
  const int64_t radix = kRadix != 0 ? kRadix : any_radix;
  for (int64_t j = 0; j < part; ++j) {
    const auto in = [&](int64_t q) HWY_ATTR TAPER_INLINE { return get(x, j + (q * part)); };
    const auto out = [&](int64_t q, Complex z) HWY_ATTR TAPER_INLINE {
      put(j == 0 || q == 0 ? z : z * roots[j * q * step], x, j + (q * part));
    };
    const Complex first = in(0);
    if constexpr (kRadix == 2) {
      const Complex second = in(1);
      out(0, first + second);
      out(1, first - second);
    } else if constexpr (kRadix == 4) {
      const Complex even_sum = first + in(2);
      const Complex even_difference = first - in(2);
      const Complex odd_sum = in(1) + in(3);
      const Complex odd_difference = in(1) - in(3);
      out(0, even_sum + odd_sum);
      out(1, minus_i_times(even_difference, odd_difference));
      out(2, even_sum - odd_sum);
      out(3, plus_i_times(even_difference, odd_difference));
    } else {
      // Opposite inputs share a cosine, and have opposite sines.
      constexpr int64_t kMostPairs = (kRadix != 0 ? kRadix : prim::Fft::kLargestRadix) / 2;
      Complex sums[kMostPairs];
      Complex differences[kMostPairs];
      Complex total = first;
      for (int64_t q = 1; q <= radix / 2; ++q) {
        sums[q - 1] = in(q) + in(radix - q);
        differences[q - 1] = in(q)-in(radix - q);
        total = total + sums[q - 1];
      }
      out(0, total);
      for (int64_t k = 1; k <= radix / 2; ++k) {
        Complex cosines = first;
        Complex sines = {splat(0), splat(0)};
        for (int64_t q = 1, turn = k; q <= radix / 2;
             ++q, turn += turn + k < radix ? k : k - radix) {
          const std::complex<float> root = roots[turn * part * step];
          cosines = add_scaled(cosines, sums[q - 1], root.real());
          sines = add_scaled(sines, differences[q - 1], root.imag());
        }
        out(k, plus_i_times(cosines, sines));
        out(radix - k, minus_i_times(cosines, sines));
      }
    }
  }
}

/// The stages from `stage` on, for `blocks` adjacent blocks of `length`. Large ones go depth first,
/// so that the later stages stay in the first-level cache.
void run_stages(const FftPlan& plan, float* x, size_t stage, int64_t length, int64_t blocks) {
  constexpr int64_t kCached = 16384 / sizeof(Complex);
  if (stage == plan.radices.size()) return;
  const int64_t radix = plan.radices[stage];
  const int64_t part = length / radix;
  const int64_t step = std::ssize(plan.roots) / length;
  const bool goes_deep = blocks * length > kCached;
  const auto run = [&]<int kRadix>() HWY_ATTR {
    for (int64_t block = 0; block < blocks; ++block) {
      float* own = x + (2 * block * length * kLanes);
      butterflies<kRadix>(own, radix, part, plan.roots.data(), step);
      if (goes_deep) run_stages(plan, own, stage + 1, part, radix);
    }
  };
  switch (radix) {
    case 2: run.template operator()<2>(); break;
    case 3: run.template operator()<3>(); break;
    case 4: run.template operator()<4>(); break;
    case 5: run.template operator()<5>(); break;
    default: run.template operator()<0>();
  }
  if (!goes_deep) run_stages(plan, x, stage + 1, part, blocks * radix);
}

void transform(const FftPlan& plan, float* signal, int64_t count, float* spectrum) {
  run_stages(plan, signal, 0, plan.length, 1);
  const int64_t n = plan.length;
  for (int64_t k = 0; k < count; ++k) {
    const int64_t own = k < n ? k : k - n;
    Complex z = get(signal, plan.places[own]);
    if (plan.is_halved) {
      // The spectra of the even and the odd samples are the symmetric and the antisymmetric part.
      const Complex mirror = get(signal, plan.places[own == 0 ? 0 : n - own]);
      const V half = splat(0.5F);
      const Complex even = {(z.real + mirror.real) * half, (z.imag - mirror.imag) * half};
      const Complex odd = {(z.imag + mirror.imag) * half, (mirror.real - z.real) * half};
      z = even + (odd * plan.roots[k]);
    }
    put(z, spectrum, k);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(transform);

void transform_lanes(const FftPlan& plan, float* signal, int64_t count, float* spectrum) {
  HWY_DYNAMIC_DISPATCH(transform)(plan, signal, count, spectrum);
}

}  // namespace taper::cpu
#endif
