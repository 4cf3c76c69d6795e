// The operators behind `interpolate`.
#include <cmath>
#include <numbers>
#include <numeric>

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/interpolation.h"
#include "base/check.h"
#include "base/elements.h"
#include "graph/composite.h"
#include "graph/resampling.h"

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
  Value peaks;  ///< The weights by which PyTorch chooses their precision in fixed point.
};

/// One axis of a call, with numbers in the dtype of `like`.
struct ResizedAxis {
  Value like;
  Size in;
  Size out;
  double factor;
  bool align_corners;

  Value number(const Size& size) const { return size_like(like, size); }
  bool is_by_factor() const { return factor > 0 && !align_corners; }
  Size from() const { return align_corners ? (in - 1) * min(out - 1, 1) : in; }
  Size to() const { return align_corners ? max(out - 1, 1) : out; }
  /// The input pixels for each output pixel.
  Value step() const {
    return select(equal(number(in), number(out)), number(1),
                  is_by_factor() ? scalar(like, 1 / factor) : number(from()) / number(to()));
  }
};

/// A filter that widens as the image shrinks.
Filter antialiasing_filter(int radius, const ResizedAxis& axis) {
  const Size reach = axis.is_by_factor() ? truncate_to_integer(std::ceil(radius / axis.factor))
                                         : ceil_div(axis.from() * radius, axis.to());
  const Value stretch = clamp(axis.step(), 1, kInfinity);
  const Value center = unsqueeze(iota_like(axis.like, axis.out) + 0.5, 1) * axis.step();
  const Value first = relu(floor(center - (stretch * radius) + 0.5));
  const Value end = minimum(floor(center + (stretch * radius) + 0.5), axis.number(axis.in));
  const Value taps = first + iota_like(axis.like, min((max(reach, radius) * 2) + 1, axis.in));
  const Value raw =
      only_where(taps < end, filter_weight(radius, abs(taps - center + 0.5) / stretch));
  const Value total = sum(raw, {1});
  const Value weights = only_where(abs(total) > 0, raw / total);
  return {cast(minimum(taps, end - 1), DType::Int64), weights, weights};
}

/// The taps of plain linear or cubic interpolation. Those that fall on the same pixel at an edge
/// are summed into the last of them, as they are before PyTorch rounds them for bytes.
Filter interpolating_filter(int radius, const ResizedAxis& axis) {
  const Value outputs = unsqueeze(iota_like(axis.like, axis.out), 1);
  Value position =
      axis.align_corners ? outputs * axis.step() : ((outputs + 0.5) * axis.step()) - 0.5;
  if (radius == 1) position = relu(position);
  const Value last = axis.number(axis.in - 1);
  const Value left = minimum(floor(position), last);
  const Value offsets = iota_like(axis.like, 2 * radius) - (radius - 1);
  const Value distance = abs(offsets - clamp(position - left, 0, 1));
  const Value own = radius == 1 ? relu(1 - distance) : cubic_weight(distance, kCubic);

  const auto pixel = [&](Value offset) { return minimum(relu(left + offset), last); };
  const Value taps = pixel(offsets);
  const Value joins =
      equal(unsqueeze(taps, 1), unsqueeze(taps, 2)) & (offsets <= unsqueeze(offsets, 1));
  const Value so_far = squeeze(sum(only_where(joins, unsqueeze(own, 1)), {2}), {2});
  const Value is_last = equal(offsets, radius) | (taps < pixel(offsets + 1));
  return {cast(taps, DType::Int64), only_where(is_last, so_far), so_far};
}

/// `weights` has the shape of the filter, and the dtype of x.
Value weighted_sums(Value x, int64_t axis, Value positions, Value weights) {
  while (weights.rank() < x.rank() + 1 - axis) weights = unsqueeze(weights, -1);
  return squeeze(sum(gather(x, axis, {positions}) * weights, {axis + 1}), {axis + 1});
}

Value filter_floats(Value x, int64_t axis, const Filter& filter) {
  const Value sums = weighted_sums(x, axis, filter.positions, filter.weights);
  if (x.dtype() != DType::Float32) return sums;
  return composite(sums, prim::Resample{axis}, {x, filter.positions, filter.weights});
}

/// PyTorch filters bytes in fixed point, with as many fraction bits, up to 22, as leave each weight
/// within an int16.
Value filter_bytes(Value x, int64_t axis, const Filter& filter) {
  constexpr int kBits = prim::Resample::kFractionBits;
  constexpr double kOne = 1 << kBits;
  const Value largest = reduce(prim::Reduce::Max, filter.peaks, {0, 1});
  const Value units = binary(prim::Binary::Pow, scalar(largest, 2), iota_like(largest, kBits + 1));
  const Value unit = reduce(prim::Reduce::Max, only_where(largest * units < 32767.5, units), {1});
  const Value exact = filter.weights * unit;
  const Value rounded = unary(prim::Unary::Trunc, select(exact < 0, exact - 0.5, exact + 0.5));
  const Value weights = cast(rounded * (kOne / unit), DType::Int32);
  const Value sums = weighted_sums(cast(x, DType::Int32), axis, filter.positions, weights);
  const Value levels = floor_divide(sums + (kOne / 2), scalar(sums, kOne));
  const Value bytes =
      cast(minimum(maximum(levels, scalar(sums, 0)), scalar(sums, UINT8_MAX)), DType::UInt8);
  return composite(bytes, prim::Resample{axis}, {x, filter.positions, weights});
}

/// Along the rows first, as PyTorch does, since bytes are rounded between the two.
template <Filter (*kMakeFilter)(int, const ResizedAxis&), int kRadius>
Value separable(Value x, const Target& target) {
  require(x.rank() == 4 && target.sizes.size() == 2, "it takes two spatial dimensions");
  const bool is_bytes = x.dtype() == DType::UInt8;
  const Value like = is_bytes ? cast(x, DType::Float64) : x;
  for (const int k : {1, 0}) {
    const int64_t axis = k + 2;
    if (x.size(axis) == target.sizes[k]) continue;
    const Filter filter = kMakeFilter(
        kRadius, {like, x.size(axis), target.sizes[k], target.factors[k], target.align_corners});
    x = is_bytes ? filter_bytes(x, axis, filter) : filter_floats(x, axis, filter);
  }
  return x;
}

template <int kRadius>
Value antialiased(Value x, const Target& target) {
  return separable<antialiasing_filter, kRadius>(x, target);
}

/// Bilinear or bicubic, which take bytes too.
template <Resize::Kind kKind>
Value interpolated(Value x, const Target& target) {
  if (x.dtype() != DType::UInt8) return plain<kKind>(x, target);
  return separable < interpolating_filter, kKind == Resize::Linear ? 1 : 2 > (x, target);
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

  rules.add("upsample_linear1d.vec upsample_trilinear3d.vec", by_either<plain<Linear>>);
  rules.add("upsample_bilinear2d.vec", by_either<interpolated<Linear>>);
  rules.add("upsample_linear1d", by_both<plain<Linear>, Factor>);
  rules.add("upsample_bilinear2d", by_both<interpolated<Linear>, Factor, Factor>);
  rules.add("upsample_trilinear3d", by_both<plain<Linear>, Factor, Factor, Factor>);
  rules.add("upsample_bicubic2d.vec", by_either<interpolated<Cubic>>);
  rules.add("upsample_bicubic2d", by_both<interpolated<Cubic>, Factor, Factor>);

  rules.add("_upsample_bilinear2d_aa.vec", by_either<antialiased<1>>);
  rules.add("_upsample_bilinear2d_aa", by_both<antialiased<1>, Factor, Factor>);
  rules.add("_upsample_bicubic2d_aa.vec", by_either<antialiased<2>>);
  rules.add("_upsample_bicubic2d_aa", by_both<antialiased<2>, Factor, Factor>);
  rules.add("_upsample_lanczos2d_aa.vec", by_either<antialiased<3>>);
  rules.add("_upsample_lanczos2d_aa", by_both<antialiased<3>, Factor, Factor>);
}

}  // namespace taper::aten::layer
