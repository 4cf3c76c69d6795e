// Fourier transforms along one axis, a vector of lines at a time.
#include "engines/cpu/kernels/fft.h"

#include <numbers>

#include "engines/cpu/steps/rows.h"
#include "engines/cpu/steps/source.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// The operands are [outer, length, inner], and each part of the result [outer, count, inner].
struct FftStep : Extents {
  prim::Fft op;
  const FftPlan* plan;
  int64_t lanes;
  Source real;
  std::optional<Address> imag;
  Address output;
  Place scratch;

  /// Vectors run across the inner axis if there is one, and else across the outer.
  int64_t across() const { return inner > 1 ? inner : outer; }
  int64_t groups() const { return outer * inner / across() * ceil_div(across(), lanes); }

  void transform(const Frame& frame, Source::Reader& reader, int64_t group, int thread) const {
    const int64_t plane = group / ceil_div(across(), lanes);
    const int64_t lane = group % ceil_div(across(), lanes) * lanes;
    const int64_t count = std::min(lanes, across() - lane);
    const auto line_stride = [&](int64_t size) { return inner > 1 ? 1 : size; };
    const auto first_of = [&](int64_t size) {
      return (plane * size * inner) + (lane * line_stride(size));
    };

    float* const signal = frame.floats(scratch) + (thread * scratch.strides()[0]);
    float* const spectrum = signal + (2 * plan->length * lanes);
    if (count < lanes || length < op.length || !(imag || plan->is_halved))
      std::fill(signal, spectrum, 0.0F);
    const auto load = [&](const void* from, float* to) {
      copy_block_simd({to,
                       {plan->is_halved ? lanes : 2 * lanes, 1},
                       from,
                       {inner, line_stride(length)},
                       {length, count},
                       sizeof(float)});
    };
    load(reader.read({first_of(length), first_of(length) + (count * length)}), signal);
    if (imag) load(frame.floats(*imag) + first_of(length), signal + lanes);
    transform_lanes(*plan, signal, op.count, spectrum);
    for (int64_t part = 0; part < op.parts; ++part) {
      float* const to =
          frame.floats(output) + (part * outer * op.count * inner) + first_of(op.count);
      const float* from = spectrum + (part * lanes);
      copy_block_simd(
          inner > 1
              ? BlockCopy{to, {inner, 1}, from, {2 * lanes, 1}, {op.count, count}, sizeof(float)}
              : BlockCopy{
                    to, {op.count, 1}, from, {1, 2 * lanes}, {count, op.count}, sizeof(float)});
    }
  }

  void operator()(const Frame& frame) const {
    frame.for_each_range(groups(), 4 * lanes * op.length, [&](Interval range, int thread) {
      Source::Reader reader(real, frame, thread);
      for (int64_t group = range.begin; group < range.end; ++group)
        transform(frame, reader, group, thread);
    });
  }
};

}  // namespace

FftPlan::FftPlan(int64_t signal_length, bool is_real)
    : length(signal_length), is_halved(is_real && signal_length % 2 == 0) {
  if (is_halved) length /= 2;
  int64_t rest = length;
  for (; rest % 4 == 0; rest /= 4) radices.push_back(4);
  for (int32_t radix = 2; rest > 1; ++radix) {
    for (; rest % radix == 0; rest /= radix) radices.push_back(radix);
  }
  for (int64_t k = 0; k < signal_length; ++k) {
    const std::complex<double> root = std::polar(
        1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(signal_length));
    // Those on the axes are exact, so that real bins stay real.
    const bool is_on_axis = 4 * k % signal_length == 0;
    roots.emplace_back(is_on_axis ? std::complex(std::round(root.real()), std::round(root.imag()))
                                  : root);
  }
  // The first stage's digit is a frequency's lowest, and its place's highest.
  for (int64_t frequency = 0; frequency < length; ++frequency) {
    int64_t place = 0;
    rest = frequency;
    for (const int64_t radix : radices) place = (place * radix) + (rest % radix), rest /= radix;
    places.push_back(static_cast<int32_t>(place));
  }
}

[[gnu::cold]] void plan(Planner& planner, const prim::Fft& op, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const SmallDims shape = planner.shape(operands[0]);
  const int64_t axis = std::ssize(shape) - 1;
  const int64_t lanes = planner.machine().simd.lanes;
  SmallDims order = Source::best_order(planner, group);
  if (2 * Extents::along(shape, order, axis).inner <= lanes) order = with_axis_last(order, axis);
  const Extents extents = Extents::along(shape, order, axis);
  const bool is_real = operands.size() == 1;
  const FftPlan& fft =
      planner.cached(group.head(), {"fft"}, [&] { return FftPlan(op.length, is_real); });

  Source real = is_real && extents.inner == 1 && extents.length > 0
                    ? Source(planner, group, DType::Float32, order, lanes * extents.length)
                    : Source(Source::store(planner, group, order));
  const auto imag =
      is_real ? std::nullopt : std::optional(Address::of(planner.dense(operands[1], order)));
  for (int64_t& each : order) ++each;
  order.insert(order.begin(), 0);
  const Place scratch = planner.allocate(
      DType::Float32, {planner.machine().threads, 2 * (fft.length + op.count) * lanes}, {0, 1});
  const std::string name = planner.label("{}fft {} of {}", real.name(), op.length, shape);
  planner.add_step(name, FftStep{extents, op, &fft, lanes, std::move(real), imag,
                                 Address::of(planner.result(group.result(), order)), scratch});
}

}  // namespace taper::cpu
