// The operators of `torch.fft`, and the three that they come down to.
#include "aten/rules/layer/dft.h"
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::layer {
namespace {

using std::optional;
using Signal = const ComplexOperand&;
using Norm = const optional<std::string>&;

/// What a transform of n points is divided by, in PyTorch's numbering.
enum Scaling : uint8_t { One, RootOfN, N };

Value scaled(Value x, int64_t scaling, const Size& n) {
  require(scaling >= One && scaling <= N, "the normalization {} is unknown", scaling);
  if (scaling == One) return x;
  return x / (scaling == N ? size_like(x, n) : sqrt(size_like(x, n)));
}

Parts scaled(const Parts& z, int64_t scaling, const Size& n) {
  return z.map([&](Value part) { return scaled(part, scaling, n); });
}

Size points(Value x, const Dims& axes) {
  Size count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  return count;
}

Dims all_but_last(const Dims& axes) {
  require(!axes.empty(), "there is no dimension to transform");
  return {axes.begin(), axes.end() - 1};
}

Parts complex_to_complex(const Parts& x, const Dims& axes, int64_t scaling, bool forward) {
  Parts z = x;
  for (const int64_t axis : axes) z = forward ? dft(z, axis) : inverse_dft(z, axis);
  if (x.is_real() && axes.size() > 1) z = with_exact_real_bins(z, x.real.shape(), axes);
  return scaled(z, scaling, points(z.real, axes));
}

Parts real_to_complex(Value x, const Dims& axes, int64_t scaling) {
  const Dims others = all_but_last(axes);
  Parts z = complex_to_complex(real_dft(x, axes.back()), others, One, true);
  if (!others.empty()) z = with_exact_real_bins(z, x.shape(), axes);
  return scaled(z, scaling, points(x, axes));
}

Value complex_to_real(const Parts& z, const Dims& axes, int64_t scaling, const Size& length) {
  const Parts rows = complex_to_complex(z, all_but_last(axes), One, false);
  const Value x = inverse_real_dft(rows, axes.back(), length);
  return scaled(x, scaling, points(x, axes));
}

enum class Domains : uint8_t { ComplexToComplex, RealToComplex, ComplexToReal };

/// The signal is first cropped or padded to `sizes`, where -1 keeps a size.
template <Domains kDomains, bool kForward>
Value transform(Signal signal, const optional<Shape>& sizes, const optional<Dims>& dims,
                Norm norm) {
  const std::string mode = norm.value_or("backward");
  require(mode == "backward" || mode == "forward" || mode == "ortho", "the norm '{}' is unknown",
          mode);
  const Scaling scaling = mode == "ortho" ? RootOfN : (mode == "forward") == kForward ? N : One;

  Parts z = signal.parts();
  Dims axes = dims.value_or(identity_order(sizes ? std::ssize(*sizes) : z.real.rank()));
  for (int64_t& axis : axes) axis -= dims ? 0 : std::ssize(axes);
  const Shape wanted = sizes.value_or(Shape(axes.size(), -1));
  require(wanted.size() == axes.size(), "there must be a size for each dimension");
  const size_t resized =
      kDomains == Domains::ComplexToReal ? all_but_last(axes).size() : axes.size();
  for (size_t k = 0; k < resized; ++k) {
    if (wanted[k] == -1) continue;
    z = z.map([&](Value part) { return pad(part, axes[k], 0, wanted[k] - part.size(axes[k])); });
  }

  // For the other direction, each kind conjugates its complex side.
  if (kDomains == Domains::ComplexToComplex) {
    // So does PyTorch for one axis of a real signal, whose real bins then have -0 as their other
    // part.
    const bool conjugates = !kForward && !signal.imag && axes.size() == 1;
    z = complex_to_complex(z, axes, scaling, kForward || conjugates);
    return (conjugates ? z.conjugate() : z).pairs();
  }
  if (kDomains == Domains::RealToComplex) {
    require(!signal.imag, "it takes a real tensor");
    z = real_to_complex(z.real, axes, scaling);
    return (kForward ? z : z.conjugate()).pairs();
  }
  const Size length = wanted.back() == -1 ? (z.real.size(axes.back()) - 1) * 2 : wanted.back();
  return complex_to_real(kForward ? z.conjugate() : z, axes, scaling, length);
}

template <Domains kDomains, bool kForward>
void add_transforms(Rules& rules, Rules::Names along_one, Rules::Names along_several) {
  rules.add(along_several, transform<kDomains, kForward>);
  rules.add(along_one, [](Signal signal, const optional<Size>& size, int64_t dim, Norm norm) {
    return transform<kDomains, kForward>(signal, Shape{size.value_or(-1)}, Dims{dim}, norm);
  });
}

/// Moves frequency zero to the middle, or back.
template <bool kToMiddle>
Value shift(Value x, const optional<Dims>& dims) {
  for (const int64_t axis : dims.value_or(identity_order(x.rank()))) {
    const Size size = x.size(axis);
    const Size head = kToMiddle ? ceil_div(size, 2) : floor_div(size, 2);
    x = concat({slice(x, axis, head, size - head), slice(x, axis, 0, head)}, axis);
  }
  return x;
}

template <bool kOneSided>
Value frequencies(Value count, double spacing, optional<DType> dtype) {
  const Size n = to_size(count);
  Value k = iota(count.builder(), kOneSided ? floor_div(n, 2) + 1 : n);
  if (!kOneSided) k = select(k * 2 < count, k, k - count);
  return cast(cast(k, DType::Float64) / (cast(count, DType::Float64) * spacing),
              dtype.value_or(DType::Float32));
}

}  // namespace

void add_fourier_rules(Rules& rules) {
  add_transforms<Domains::ComplexToComplex, true>(rules, "fft_fft", "fft_fft2 fft_fftn");
  add_transforms<Domains::ComplexToComplex, false>(rules, "fft_ifft", "fft_ifft2 fft_ifftn");
  add_transforms<Domains::RealToComplex, true>(rules, "fft_rfft", "fft_rfft2 fft_rfftn");
  add_transforms<Domains::RealToComplex, false>(rules, "fft_ihfft", "fft_ihfft2 fft_ihfftn");
  add_transforms<Domains::ComplexToReal, true>(rules, "fft_hfft", "fft_hfft2 fft_hfftn");
  add_transforms<Domains::ComplexToReal, false>(rules, "fft_irfft", "fft_irfft2 fft_irfftn");

  rules.add("_fft_c2c", [](Signal signal, const Dims& axes, int64_t scaling, bool forward) {
    return complex_to_complex(signal.parts(), axes, scaling, forward).pairs();
  });
  rules.add("_fft_r2c", [](Value x, const Dims& axes, int64_t scaling, bool one_sided) {
    return (one_sided ? real_to_complex(x, axes, scaling)
                      : complex_to_complex(Parts::of_real(x), axes, scaling, true))
        .pairs();
  });
  rules.add("_fft_c2r", [](Signal signal, const Dims& axes, int64_t scaling, const Size& length) {
    return complex_to_real(signal.parts(), axes, scaling, length);
  });

  rules.add("fft_fftshift", shift<true>);
  rules.add("fft_ifftshift", shift<false>);
  rules.add("fft_fftfreq", frequencies<false>);
  rules.add("fft_rfftfreq", frequencies<true>);
}

}  // namespace taper::aten::layer
