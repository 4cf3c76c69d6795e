// Random numbers. They have PyTorch's distributions, but not its sequence.
#include <numbers>

#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

/// No file holds a generator, so this argument is always None.
using Generator = optional<bool>;

enum Distribution : uint8_t { Uniform, Normal };

template <Distribution kDistribution>
Value draw(const NewShape& size, MaybeDType dtype) {
  const TensorType type{dtype.value_or(DType::Float32), size.shape};
  return size.builder->add(prim::Random{kDistribution == Normal, type}, {});
}

template <Distribution kDistribution>
Value draw_like(Value like, MaybeDType dtype) {
  return draw<kDistribution>({&like.builder(), like.shape()}, dtype.value_or(like.dtype()));
}

/// At least float32, so that a transformed draw is rounded once.
template <Distribution kDistribution>
Value precise_draw(Value like) {
  return draw_like<kDistribution>(like, promote_types(like.dtype(), DType::Float32));
}

Value exponential_draw(Value like) { return -log1p(-precise_draw<Uniform>(like)); }

/// Integers from 0 up to `span`, which counts as unsigned. A double has too few digits to reach all
/// of a wide span, so a second draw moves the first down by up to 2^32, and around at zero.
Value wide_offsets(Value span, const NewShape& size) {
  const Value width = select(span < 0, to_double(span) + 0x1p64, to_double(span));
  const Value coarse = to_int64(draw<Uniform>(size, DType::Float64) * width / 2) * 2;
  const Value fine = to_int64(draw<Uniform>(size, DType::Float64) * clamp(width, 0, 0x1p32));
  return select((coarse >= 0) & (coarse < fine), coarse - fine + span, coarse - fine);
}

Value integers(Value low, Value high, const NewShape& size, IndexDType as) {
  check(to_int64(low) < to_int64(high), "the range of random integers is empty");
  const Value span = to_int64(high) - to_int64(low);
  const Bounds known = bounds_of(span);
  const Value offsets = known.min >= 0 && known.max <= UINT32_MAX
                            ? to_int64(draw<Uniform>(size, DType::Float64) * to_double(span))
                            : wide_offsets(span, size);
  return cast(to_int64(low) + offsets, as.dtype);
}

Value integers_below(Value high, const NewShape& size, IndexDType as) {
  return integers(scalar(high, 0), high, size, as);
}

Value integers_like(Value like, Value low, Value high, MaybeDType dtype) {
  return integers(low, high, {&like.builder(), like.shape()}, {dtype.value_or(like.dtype())});
}

Value permutation(Value count, IndexDType as) {
  return cast(argsort(draw<Uniform>({&count.builder(), {to_size(count)}}, DType::Float64), 0),
              as.dtype);
}

/// The overload that takes a generator between its one argument and its dtype.
template <typename First, typename Type, Value (*kRule)(First, Type)>
Value with_generator(First first, Generator /*generator*/, Type dtype) {
  return kRule(first, dtype);
}

Value bernoulli(Value like, Operand probability, Generator /*generator*/) {
  const Value chance = precise_draw<Uniform>(like);
  return cast(chance < probability.as(chance.dtype()), like.dtype());
}

Value normal_like(Value like, Operand mean, Operand deviation, Generator /*generator*/) {
  const Value z = precise_draw<Normal>(like);
  return cast(mean.as(z.dtype()) + (z * deviation.as(z.dtype())), like.dtype());
}

Value multinomial(Value weights, const Size& count, bool replacement, Generator /*generator*/) {
  check(is_finite(weights) & (weights >= 0), "a probability is negative, infinite or NaN");
  check(any(weights > 0, {-1}), "the probabilities are all zero");
  Builder& builder = weights.builder();
  if (replacement) {
    const Value ends = running_sum(to_double(weights), -1);
    const Value points = draw<Uniform>({&builder, resized(weights, -1, count)}, DType::Float64) *
                         slice(ends, -1, ends.size(-1) - 1, 1);
    return partition_point(ends, points.shape(), [&](Value end) { return end <= points; });
  }
  // Each category races to an exponential time at the rate of its weight.
  const Value times = exponential_draw(weights);
  const Value speeds = select(weights > 0, cast(weights, times.dtype()) / times, -1);
  return builder.add(prim::Sort{prim::Sort::Top, weights.rank() - 1, true, count}, {speeds});
}

Values dropout_and_mask(Value x, double probability, optional<bool> training) {
  if (!training.value_or(true)) return {x, full(to_bool(x), x.shape(), 1)};
  const Value kept = precise_draw<Uniform>(x) >= probability;
  return {x * cast(kept, x.dtype()) * (probability == 1 ? 0 : 1 / (1 - probability)), kept};
}

}  // namespace

void add_random_rules(Rules& rules) {
  rules.add("rand", draw<Uniform>);
  rules.add("rand.generator", with_generator<const NewShape&, MaybeDType, draw<Uniform>>);
  rules.add("rand_like", draw_like<Uniform>);
  rules.add("rand_like.generator", with_generator<Value, MaybeDType, draw_like<Uniform>>);
  rules.add("uniform", [](Value like, Operand low, Operand high, Generator /*generator*/) {
    const Value u = precise_draw<Uniform>(like);
    return cast(lerp(low.as(u.dtype()), high.as(u.dtype()), u), like.dtype());
  });

  rules.add("randn", draw<Normal>);
  rules.add("randn.generator", with_generator<const NewShape&, MaybeDType, draw<Normal>>);
  rules.add("randn_like", draw_like<Normal>);
  rules.add("randn_like.generator", with_generator<Value, MaybeDType, draw_like<Normal>>);
  rules.add("normal_functional", normal_like);
  rules.add("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor",
            [](Operand mean, Operand deviation, Generator generator) {
              const DType dtype = result_type({mean, deviation});
              return normal_like(mean.as(dtype) + deviation.as(dtype), mean, deviation, generator);
            });
  rules.add("normal.float_float", [](Operand mean, Operand deviation, const Shape& shape,
                                     Generator generator, MaybeDType dtype) {
    const Value like = expand(mean.as(dtype.value_or(DType::Float32)), shape);
    return normal_like(like, mean, deviation, generator);
  });
  rules.add("log_normal", [](Value like, Operand mean, Operand deviation, Generator generator) {
    return exp(normal_like(like, mean, deviation, generator));
  });
  rules.add("exponential", [](Value like, double rate, Generator /*generator*/) {
    return cast(exponential_draw(like) / rate, like.dtype());
  });
  rules.add("cauchy", [](Value like, double median, double width, Generator /*generator*/) {
    const Value angle = (precise_draw<Uniform>(like) - 0.5) * std::numbers::pi;
    return cast((tan(angle) * width) + median, like.dtype());
  });

  rules.add("randint.low", integers);
  rules.add("randint.low_generator",
            [](Value low, Value high, const NewShape& size, Generator /*generator*/,
               IndexDType as) { return integers(low, high, size, as); });
  rules.add("randint", integers_below);
  rules.add("randint.generator", [](Value high, const NewShape& size, Generator /*generator*/,
                                    IndexDType as) { return integers_below(high, size, as); });
  rules.add("randint_like.low_dtype", integers_like);
  rules.add("randint_like randint_like.Tensor", [](Value like, Value high, MaybeDType dtype) {
    return integers_like(like, scalar(high, 0), high, dtype);
  });
  rules.add("randperm", permutation);
  rules.add("randperm.generator", with_generator<Value, IndexDType, permutation>);
  rules.add("multinomial", multinomial);

  rules.add("bernoulli.p bernoulli.Tensor", bernoulli);
  rules.add("bernoulli", [](Value p, Generator generator) { return bernoulli(p, p, generator); });
  rules.add("native_dropout", dropout_and_mask);
}

}  // namespace taper::aten::tensor
