#include "aten/rules/layer/dft.h"

#include <bit>
#include <numbers>

#include "aten/rules/layer/maths.h"
#include "graph/composite.h"

namespace taper::aten::layer {
namespace {

/// Up to this length, one matmul is faster than two smaller ones and the copies between.
constexpr int64_t kShort = 128;
/// The largest matrix for a length that has no factors to use.
constexpr int64_t kLongestMatrix = 512;

/// exp(-2 pi i k / n) for integers k, computed in float64. Those on an axis are exact.
Parts roots_of_unity(Value k, const Size& n, DType dtype) {
  const Value turns = cast(k % size_like(k, n), DType::Float64);
  const Value fraction = turns / size_like(turns, n);
  const Value angle = fraction * (-2 * std::numbers::pi);
  const Value is_imaginary = equal(fraction, 0.25) | equal(fraction, 0.75);
  return {cast(only_where(~is_imaginary, cos(angle)), dtype),
          cast(only_where(~equal(fraction, 0.5), sin(angle)), dtype)};
}

/// Element [j, k] is the (j k)th of those roots, of the same dtype as x.
Parts root_table(const Parts& x, const Size& rows, const Size& columns, const Size& n) {
  Builder& builder = x.real.builder();
  return roots_of_unity(unsqueeze(iota(builder, rows), 1) * iota(builder, columns), n,
                        x.real.dtype());
}

/// Crops the last axis, or pads it with zeros.
Parts resized(const Parts& x, const Size& length) {
  return x.map([&](Value part) { return pad(part, -1, 0, length - part.size(-1)); });
}

Parts swap_last_axes(const Parts& x) {
  return x.map([](Value part) { return transpose(part, -2, -1); });
}

/// The largest factor that is at most the square root.
int64_t middle_factor(int64_t n) {
  // The bound keeps the search short for an absurd length.
  constexpr int64_t kLargest = 1 << 16;
  int64_t best = 1;
  for (int64_t factor = 2; factor <= kLargest && factor * factor <= n; ++factor) {
    if (n % factor == 0) best = factor;
  }
  return best;
}

// These transform the last axis, as if it were padded with zeros to length n, and give the first
// `count` frequencies.

using Transform = Parts (*)(const Parts& x, const Size& n, const Size& count);

Parts by_kernel(const Parts& x, const Size& n, const Size& count);

Parts by_matrix(const Parts& x, const Size& n, const Size& count) {
  return bilinear(torch_matmul, x, root_table(x, x.real.size(-1), count, n));
}

/// Cooley and Tukey: with n = a b, there are b transforms of length a, and then a of length b.
Parts by_factors(const Parts& x, const Size& a, const Size& b, const Size& count,
                 Transform transform) {
  const Parts grid = resized(x, a * b).map([&](Value part) { return unflatten(part, -1, {a, b}); });
  const Parts first =
      swap_last_axes(transform(swap_last_axes(grid), a, a) * root_table(x, b, a, a * b));
  const Size needed = ceil_div(count, a);
  const Parts second = b.is_fixed() ? transform(first, b, needed) : by_matrix(first, b, needed);
  return resized(swap_last_axes(second).map([](Value part) { return flatten(part, -2, -1); }),
                 count);
}

/// Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp.
/// Transforms of any length from 2 n on can compute that, so it takes one that has factors.
Parts by_chirp(const Parts& x, const Size& n, const Size& count) {
  Builder& builder = x.real.builder();
  const DType dtype = x.real.dtype();
  Size blocks = ceil_div(n * 2, kShort);
  if (n.is_fixed()) blocks = static_cast<int64_t>(std::bit_ceil<uint64_t>(blocks.value()));
  const Size padded = blocks * kShort;
  const auto chirp = [&](Value k, DType type) { return roots_of_unity(k * k, n * 2, type); };
  const auto spectrum = [&](const Parts& z, const Size& wanted) {
    return by_factors(z, kShort, blocks, wanted, by_kernel);
  };

  const Value lag = iota(builder, padded);
  const Parts filter =
      spectrum(chirp(minimum(lag, size_like(lag, padded) - lag), dtype).conjugate(), padded)
          .map([&](Value part) { return part / size_like(part, padded); });
  const Parts signal = spectrum(x * chirp(iota(builder, x.real.size(-1)), dtype), padded);
  return spectrum((signal * filter).conjugate(), count).conjugate() *
         chirp(iota(builder, count), dtype);
}

/// `inner` computes the shorter transforms that a long one is made of.
Parts by_length(const Parts& x, const Size& n, const Size& count, Transform inner) {
  const int64_t factor = n.is_fixed() && n.value() > kShort ? middle_factor(n.value()) : 1;
  if (factor > 1) return by_factors(x, factor, n.value() / factor, count, inner);
  return n.bounds().max <= kLongestMatrix ? by_matrix(x, n, count) : by_chirp(x, n, count);
}

Parts by_matmuls(const Parts& x, const Size& n, const Size& count) {
  return by_length(x, n, count, by_matmuls);
}

/// Marks the transform as an `Fft` of so many parts, or else the shorter ones that it is made of.
Parts by_kernel(const Parts& x, const Size& n, const Size& count, int64_t parts) {
  // The kernel's vectors run across rows, so a few long rows are better cut into many short ones.
  constexpr int64_t kFewestRows = 4;
  const Size rows = element_count({x.real.shape().begin(), x.real.shape().end() - 1});
  if (!is_fixed({n, count}) || x.real.dtype() != DType::Float32 ||
      !prim::Fft{n.value(), count.value(), parts}.has_kernel() ||
      (always_less(rows, kFewestRows) && n.value() > kShort))
    return by_length(x, n, count, by_kernel);
  const Parts z = by_matmuls(x, n, count);
  Values stacked = {unsqueeze(z.real, 0)};
  if (parts == 2) stacked.push_back(unsqueeze(z.imag, 0));
  const Value both = composite(concat(stacked, 0), prim::Fft{n.value(), count.value(), parts},
                               x.is_real() ? Values{x.real} : Values{x.real, x.imag});
  return {pick(both, 0, 0), parts == 2 ? pick(both, 0, 1) : z.imag};
}

Parts by_kernel(const Parts& x, const Size& n, const Size& count) {
  return by_kernel(x, n, count, 2);
}

/// With one part, only the real one is of use.
Parts transform_along(const Parts& x, int64_t axis, const Size& n, const Size& count,
                      int64_t parts = 2) {
  const Parts rows = x.map([&](Value part) { return move_axis(part, axis, -1); });
  return by_kernel(rows, n, count, parts).map([&](Value part) {
    return move_axis(part, -1, axis);
  });
}

/// Whether each of the first frequencies is its own conjugate: 0, and n / 2 if that is whole.
Value is_unpaired(Value like, int64_t axis, const Size& n) {
  const Value twice = iota(like.builder(), like.size(axis)) * 2;
  return along_axis((twice < 1) | equal(twice, size_like(twice, n)), axis, like.rank());
}

}  // namespace

Parts with_exact_real_bins(const Parts& spectrum, const Shape& signal, const Dims& axes) {
  std::optional<Value> is_real;
  for (const int64_t axis : axes) {
    const Value along =
        is_unpaired(spectrum.imag, axis, signal[wrap_axis(axis, std::ssize(signal))]);
    is_real = is_real ? *is_real & along : along;
  }
  return is_real ? Parts{spectrum.real, only_where(~*is_real, spectrum.imag)} : spectrum;
}

Parts dft(const Parts& x, int64_t axis) {
  const Parts z = transform_along(x, axis, x.real.size(axis), x.real.size(axis));
  return x.is_real() ? with_exact_real_bins(z, x.real.shape(), {axis}) : z;
}

Parts inverse_dft(const Parts& x, int64_t axis) {
  const Parts z = dft(x.conjugate(), axis);
  return {z.real, 0 - z.imag};  // Negating would turn a phase of pi into -pi.
}

Parts real_dft(Value x, int64_t axis) {
  const Size& n = x.size(axis);
  return with_exact_real_bins(transform_along(Parts::of_real(x), axis, n, floor_div(n, 2) + 1),
                              x.shape(), {axis});
}

Value inverse_real_dft(const Parts& x, int64_t axis, const Size& length) {
  const Size used = min(x.real.size(axis), floor_div(length, 2) + 1);
  const Parts half = x.map([&](Value part) { return slice(part, axis, 0, used); });
  // A frequency and its conjugate add up to twice the real part.
  const Value single = is_unpaired(half.real, axis, length);
  const Parts doubled = {select(single, half.real, half.real * 2),
                         only_where(~single, half.imag * -2)};
  return transform_along(doubled, axis, length, length, 1).real;
}

}  // namespace taper::aten::layer
