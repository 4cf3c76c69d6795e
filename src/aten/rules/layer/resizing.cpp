// The operators behind `interpolate`.
#include <cmath>
#include <numbers>
#include <numeric>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/interpolation.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten::layer {
namespace {

using prim::Resize;
using std::optional;
using Factor = optional<double>;
using Factors = optional<std::vector<double>>;

/// What a call asks for. A factor of 0 stands for the ratio of the sizes.
struct Target {
  Shape sizes;
  std::vector<double> factors;
  bool align_corners;
};

using Method = Value (*)(Value x, const Target& target);

template <Resize::Kind kKind>
Value plain(Value x, const Target& target) {
  return x.builder().add(Resize{kKind, target.sizes, target.factors, target.align_corners}, {x});
}

template <Resize::Kind kKind>
Value nearest(Value x, const Target& given) {
  Target target = given;
  // PyTorch's kernel for small images ignores the factor of an axis that keeps or doubles its size.
  const bool is_small = kKind == Resize::Nearest && x.rank() == 4 && target.sizes.size() == 2 &&
                        always_less(target.sizes[0] + target.sizes[1], 129);
  for (int64_t axis = 0; is_small && axis < 2; ++axis) {
    for (const int ratio : {1, 2}) {
      if (target.factors[axis] > 0 && target.sizes[axis] == x.size(axis + 2) * ratio)
        target.factors[axis] = ratio;
    }
  }
  // Masks are often uint8, which a float holds exactly.
  return cast(plain<kKind>(x.dtype() == DType::UInt8 ? cast(x, DType::Float32) : x, target),
              x.dtype());
}

/// The antialiasing filter that reaches this far: a triangle, a cubic, or Lanczos's.
Value filter_weight(int radius, Value distance) {
  if (radius == 1) return relu(1 - distance);
  if (radius == 2) return cubic_weight(distance, -0.5);
  const Value angle = distance * std::numbers::pi;
  const Value lobes = sin(angle) * sin(angle / radius) * radius / square(angle);
  return select(distance > 0, only_where(distance < radius, lobes), scalar(lobes, 1));
}

/// For each output pixel, a row of input positions and a row of weights that sum to 1.
struct Filter {
  Value positions;
  Value weights;
};

/// A filter that widens as the image shrinks, computed in the dtype of `like`.
Filter make_filter(Value like, int radius, const Size& in, const Size& out, double factor,
                   bool align_corners) {
  const auto number = [&](const Size& size) { return size_like(like, size); };
  // The input pixels for each output pixel, and a bound on how far the filter then reaches.
  const Size from = align_corners ? (in - 1) * min(out - 1, 1) : in;
  const Size to = align_corners ? max(out - 1, 1) : out;
  const bool by_factor = factor > 0 && !align_corners;
  const Value step = select(equal(number(in), number(out)), number(1),
                            by_factor ? scalar(like, 1 / factor) : number(from) / number(to));
  const Size reach =
      by_factor ? truncate_to_integer(std::ceil(radius / factor)) : ceil_div(from * radius, to);

  const Value stretch = clamp(step, 1, kInfinity);
  const Value center = unsqueeze(iota_like(like, out) + 0.5, 1) * step;
  const Value first = relu(floor(center - (stretch * radius) + 0.5));
  const Value end = minimum(floor(center + (stretch * radius) + 0.5), number(in));
  const Value taps = first + iota_like(like, min((max(reach, radius) * 2) + 1, in));
  const Value weights =
      only_where(taps < end, filter_weight(radius, abs(taps - center + 0.5) / stretch));
  const Value total = sum(weights, {1});
  return {cast(minimum(taps, end - 1), DType::Int64), only_where(abs(total) > 0, weights / total)};
}

/// Resizes the last axis but one.
Value filter_rows(Value x, const Filter& filter) {
  return squeeze(sum(gather(x, -2, {filter.positions}) * unsqueeze(filter.weights, 2), {-2}), {-2});
}

/// PyTorch filters bytes in fixed point, with as many fraction bits, up to 22, as leave each weight
/// within an int16.
Value filter_byte_rows(Value x, const Filter& filter) {
  const Value largest = reduce(prim::Reduce::Max, filter.weights, {0, 1});
  const Value units = binary(prim::Binary::Pow, scalar(largest, 2), iota_like(largest, 23));
  const Value unit = reduce(prim::Reduce::Max, only_where(largest * units < 32767.5, units), {1});
  const Value exact = filter.weights * unit;
  const Value weights = cast(select(exact < 0, exact - 0.5, exact + 0.5), DType::Int64);
  const Value one = cast(unit, DType::Int64);
  const Value sums = filter_rows(cast(x, DType::Int64), {filter.positions, weights});
  const Value rounded = floor_divide((sums * 2) + one, one * 2);
  return cast(minimum(maximum(rounded, scalar(one, 0)), scalar(one, UINT8_MAX)), DType::UInt8);
}

template <int kRadius>
Value antialiased(Value x, const Target& target) {
  require(x.rank() == 4 && target.sizes.size() == 2, "it takes two spatial dimensions");
  const bool is_bytes = x.dtype() == DType::UInt8;
  const Value like = is_bytes ? cast(x, DType::Float64) : x;
  for (const int axis : {1, 0}) {
    x = transpose(x, -2, -1);
    if (x.size(-2) == target.sizes[axis]) continue;
    const Filter filter = make_filter(like, kRadius, x.size(-2), target.sizes[axis],
                                      target.factors[axis], target.align_corners);
    x = is_bytes ? filter_byte_rows(x, filter) : filter_rows(x, filter);
  }
  return x;
}

/// The product in float64, truncated.
Size scaled_size(Builder& builder, const Size& size, double factor) {
  if (size.is_fixed()) return truncate_to_integer(static_cast<double>(size.value()) * factor);
  // With a short binary fraction the product is exact, and the size needs no symbol of its own.
  constexpr int64_t kDenominator = 1024;
  const int64_t numerator = truncate_to_integer(factor * kDenominator);
  if (numerator > 0 && static_cast<double>(numerator) == factor * kDenominator) {
    const int64_t common = std::gcd(numerator, kDenominator);
    return floor_div(size * (numerator / common), kDenominator / common);
  }
  return to_size(cast(integer(builder, size), DType::Float64) * factor, {.min = 1}, "resized");
}

/// The `.vec` overloads take either sizes or factors.
template <Method kMethod>
Value by_either(Value x, const optional<Shape>& sizes, bool align_corners, const Factors& factors) {
  require(sizes.has_value() != factors.has_value(), "either a size or a scale is needed");
  Target target{sizes.value_or(Shape()), factors.value_or(std::vector<double>()), align_corners};
  for (int64_t axis = 2; const double factor : target.factors)
    target.sizes.push_back(scaled_size(x.builder(), x.size(axis++), factor));
  target.factors.resize(target.sizes.size());
  return kMethod(x, target);
}

/// The others take sizes, and an optional factor for each.
template <Method kMethod, typename... Each>
Value by_both(Value x, const Shape& sizes, bool align_corners, Each... factors) {
  require(sizes.size() == sizeof...(factors), "it takes {} sizes", sizeof...(factors));
  return kMethod(x, {sizes, {std::max(factors.value_or(0), 0.0)...}, align_corners});
}

template <Resize::Kind kKind>
Value nearest_by_either(Value x, const optional<Shape>& sizes, const Factors& factors) {
  return by_either<nearest<kKind>>(x, sizes, false, factors);
}

template <Resize::Kind kKind, typename... Each>
Value nearest_by_both(Value x, const Shape& sizes, Each... factors) {
  return by_both<nearest<kKind>>(x, sizes, false, factors...);
}

}  // namespace

void add_resizing_rules(Rules& rules) {
  using enum Resize::Kind;
  rules.add("upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec",
            nearest_by_either<Nearest>);
  rules.add("upsample_nearest1d", nearest_by_both<Nearest, Factor>);
  rules.add("upsample_nearest2d", nearest_by_both<Nearest, Factor, Factor>);
  rules.add("upsample_nearest3d", nearest_by_both<Nearest, Factor, Factor, Factor>);
  rules.add(
      "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec",
      nearest_by_either<NearestExact>);
  rules.add("_upsample_nearest_exact1d", nearest_by_both<NearestExact, Factor>);
  rules.add("_upsample_nearest_exact2d", nearest_by_both<NearestExact, Factor, Factor>);
  rules.add("_upsample_nearest_exact3d", nearest_by_both<NearestExact, Factor, Factor, Factor>);

  rules.add("upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec",
            by_either<plain<Linear>>);
  rules.add("upsample_linear1d", by_both<plain<Linear>, Factor>);
  rules.add("upsample_bilinear2d", by_both<plain<Linear>, Factor, Factor>);
  rules.add("upsample_trilinear3d", by_both<plain<Linear>, Factor, Factor, Factor>);
  rules.add("upsample_bicubic2d.vec", by_either<plain<Cubic>>);
  rules.add("upsample_bicubic2d", by_both<plain<Cubic>, Factor, Factor>);

  rules.add("_upsample_bilinear2d_aa.vec", by_either<antialiased<1>>);
  rules.add("_upsample_bilinear2d_aa", by_both<antialiased<1>, Factor, Factor>);
  rules.add("_upsample_bicubic2d_aa.vec", by_either<antialiased<2>>);
  rules.add("_upsample_bicubic2d_aa", by_both<antialiased<2>, Factor, Factor>);
  rules.add("_upsample_lanczos2d_aa.vec", by_either<antialiased<3>>);
  rules.add("_upsample_lanczos2d_aa", by_both<antialiased<3>, Factor, Factor>);
}

}  // namespace taper::aten::layer
