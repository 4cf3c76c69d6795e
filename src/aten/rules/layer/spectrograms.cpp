// The short-time Fourier transform, and its inverse.
#include <cmath>

#include "aten/rules/layer/dft.h"
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"

namespace taper::aten::layer {
namespace {

using std::optional;
using MaybeInt = optional<int64_t>;
using MaybeBool = optional<bool>;

/// Frames of `length` samples that start `hop` apart, along the last axis. They move as whole
/// blocks of `hop` samples, which takes far fewer indices than single samples would.
class Framing {
 public:
  Framing(int64_t length, MaybeInt hop) : length_(length), hop_(hop.value_or(length / 4)) {
    require(length_ > 0 && hop_ > 0, "the frame length and the hop must be positive");
  }

  Size count_within(const Size& samples) const { return floor_div(samples, hop_) + 1; }

  /// [..., samples] to [..., count, length].
  Value cut(Value x, const Size& count) const {
    const Size total = count + blocks() - 1;
    x = unflatten(pad(x, -1, 0, (total * hop_) - x.size(-1)), -1, {total, hop_});
    return slice(flatten(gather(x, -2, {block_numbers(x, count)}), -2, -1), -1, 0, length_);
  }

  /// The adjoint, which adds frames where they overlap.
  Value overlap(Value frames) const {
    const Size count = frames.size(-2);
    Shape shape(frames.shape().begin(), frames.shape().end() - 2);
    shape.insert(shape.end(), {count + blocks() - 1, hop_});
    frames = unflatten(pad(frames, -1, 0, (blocks() * hop_) - length_), -1, {blocks(), hop_});
    const Value x = put_adding(full(frames, shape, 0), -2, {block_numbers(frames, count)}, frames);
    return slice(flatten(x, -2, -1), -1, 0, ((count - 1) * hop_) + length_);
  }

  /// In the middle of a frame. The default is a rectangle.
  Value window(Value like, MaybeValue given, MaybeInt width) const {
    const Value own = given.value_or(full(like, {width.value_or(length_)}, 1));
    const Size before = floor_div(length_ - own.size(0), 2);
    return pad(own, 0, before, length_ - own.size(0) - before);
  }

 private:
  Size blocks() const { return ceil_div(Size(length_), hop_); }

  Value block_numbers(Value like, const Size& count) const {
    return unsqueeze(iota(like.builder(), count), 1) + iota(like.builder(), blocks());
  }

  int64_t length_;
  int64_t hop_;
};

Value pad_both_ends(Value x, int64_t amount, const std::string& mode) {
  const std::vector<Argument> amounts(2, {Size(amount)});
  const std::vector<Argument> arguments = {{x}, {amounts}, {mode}, {}};
  return (*rule_table().find("pad"))(x.builder(), arguments)[0];
}

/// A complex result and one with a last axis of two reals are the same pairs.
Value stft(const ComplexOperand& signal, int64_t n, MaybeInt hop, MaybeInt width, MaybeValue given,
           bool centered, const std::string& pad_mode, bool normalized, MaybeBool one_sided,
           MaybeBool /*return_complex*/, MaybeBool align_to_window) {
  const Framing framing(n, hop);
  const Value window = framing.window(signal.parts().real, given, width);
  const DType dtype = promote_types(signal.real.value.dtype(), window.dtype());
  const Parts frames = signal.as(dtype).map([&](Value x) {
    if (centered) x = pad_both_ends(x, n / 2, pad_mode);
    const int64_t covered = !centered && align_to_window.value_or(false) ? width.value_or(n) : n;
    const Size count = framing.count_within(x.size(-1) - covered);
    return framing.cut(pad_both_ends(x, (n - covered) / 2, pad_mode), count) * cast(window, dtype);
  });
  const Parts z = one_sided.value_or(!signal.imag) ? real_dft(frames.real, -1) : dft(frames, -1);
  const auto finish = [&](Value part) {
    return transpose(normalized ? part / std::sqrt(n) : part, -2, -1);
  };
  return z.map(finish).pairs();
}

Value istft(const ComplexOperand& spectrum, int64_t n, MaybeInt hop, MaybeInt width,
            MaybeValue given, bool centered, bool normalized, MaybeBool /*one_sided*/,
            const optional<Size>& length, bool return_complex) {
  const Framing framing(n, hop);
  const Parts z = spectrum.parts().map([](Value part) { return transpose(part, -2, -1); });
  const Parts frames =
      return_complex ? inverse_dft(z, -1) : Parts::of_real(inverse_real_dft(z, -1, n));
  const Value window = cast(framing.window(z.real, given, width), z.real.dtype());

  const Value weights = framing.overlap(expand(square(window), {z.real.size(-2), n}));
  const int64_t start = centered ? n / 2 : 0;
  const Size wanted = length.value_or(weights.size(0) - start - start);
  const Size known = min(wanted, weights.size(0) - start);
  const Value envelope = slice(weights, 0, start, known);
  check(~(envelope < 1e-11), "the windows leave gaps, so the transform has no inverse");

  const Value gain = window / (normalized ? std::sqrt(n) : static_cast<double>(n));
  const Parts signal = frames.map([&](Value part) {
    return pad(slice(framing.overlap(part * gain), -1, start, known) / envelope, -1, 0,
               wanted - known);
  });
  return return_complex ? signal.pairs() : signal.real;
}

}  // namespace

void add_spectrogram_rules(Rules& rules) {
  rules.add("stft.center", stft);
  rules.add("stft", [](const ComplexOperand& signal, int64_t n, MaybeInt hop, MaybeInt width,
                       MaybeValue window, bool normalized, MaybeBool one_sided,
                       MaybeBool return_complex, MaybeBool align_to_window) {
    return stft(signal, n, hop, width, window, false, "constant", normalized, one_sided,
                return_complex, align_to_window);
  });
  rules.add("istft", istft);
}

}  // namespace taper::aten::layer
