// Padding. Amounts come in pairs, from the last axis backwards, and a negative one crops.
#include <cmath>

#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

Value pad_with_number(Value x, int64_t axis, const Size& before, const Size& after, Value number) {
  // The primitive holds a double, which must be fixed, and which rounds the largest integers.
  const optional<double> fixed = splat_value(number);
  if (fixed && (is_float(number.dtype()) || std::abs(*fixed) < 0x1p53))
    return pad(x, axis, before, after, *fixed);
  const Value is_inside =
      pad(full(to_bool(x), positions_along(x, axis).shape(), 1), axis, before, after);
  return select(is_inside, pad(x, axis, before, after), cast(number, x.dtype()));
}

Value pad_with_copies(Value x, int64_t axis, const Size& before, const Size& after,
                      std::string_view mode) {
  const Size head = max(before, 0);
  const Size tail = max(after, 0);
  const auto cropped = [&](Value whole) { return pad(whole, axis, before - head, after - tail); };
  const auto joined = [&](Values parts) {
    if (head == 0) parts.erase(parts.begin());
    if (tail == 0) parts.pop_back();
    return concat(parts, axis);
  };
  if (mode == "circular") {
    x = cropped(x);
    return joined({slice(x, axis, x.size(axis) - head, head), x, slice(x, axis, 0, tail)});
  }
  const Size last = x.size(axis) - 1;
  if (mode == "reflect")
    return cropped(joined({slice(x, axis, head, head, -1), x, slice(x, axis, last - 1, tail, -1)}));
  require(mode == "replicate", "the padding mode '{}' is unknown", mode);
  return cropped(joined({repeat_each(slice(x, axis, 0, 1), axis, head), x,
                         repeat_each(slice(x, axis, last, 1), axis, tail)}));
}

Value pad_last_axes(Value x, const Shape& amounts, const std::string& mode,
                    optional<Value> number) {
  require(amounts.size() % 2 == 0, "the padding must come in pairs");
  for (int64_t k = 0; 2 * k < std::ssize(amounts); ++k) {
    const Size& before = amounts[2 * k];
    const Size& after = amounts[(2 * k) + 1];
    if (before == 0 && after == 0) continue;
    x = mode == "constant"
            ? pad_with_number(x, -1 - k, before, after, number.value_or(scalar(x, 0)))
            : pad_with_copies(x, -1 - k, before, after, mode);
  }
  return x;
}

Value pad_sequences(Values sequences, bool batch_first, Value number, const std::string& side) {
  Size longest = 0;
  for (const Value& sequence : sequences) longest = max(longest, sequence.size(0));
  for (Value& sequence : sequences) {
    const Size missing = longest - sequence.size(0);
    const Size before = side == "left" ? missing : 0;
    sequence = pad_with_number(sequence, 0, before, missing - before, number);
  }
  return stack(sequences, batch_first ? 0 : 1);
}

}  // namespace

void add_padding_rules(Rules& rules) {
  rules.add("pad", pad_last_axes);
  rules.add("constant_pad_nd", [](Value x, const Shape& amounts, Value number) {
    return pad_last_axes(x, amounts, "constant", number);
  });
  rules.add("reflection_pad1d reflection_pad2d reflection_pad3d",
            [](Value x, const Shape& amounts) { return pad_last_axes(x, amounts, "reflect", {}); });
  rules.add(
      "replication_pad1d replication_pad2d replication_pad3d",
      [](Value x, const Shape& amounts) { return pad_last_axes(x, amounts, "replicate", {}); });
  rules.add("pad_sequence", pad_sequences);
}

}  // namespace taper::aten::tensor
