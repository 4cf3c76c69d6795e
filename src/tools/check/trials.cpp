#include "tools/check/trials.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "base/elements.h"
#include "base/integers.h"
#include "base/layout.h"
#include "base/strided_copy.h"

namespace taper::checker {
namespace {

constexpr size_t kSuccessiveCalls = 3;
/// An upper end is lowered until each input fits this, since some bounds only stand for "any".
constexpr int64_t kMostElements = 1 << 24;

/// A symbol of the inputs' shapes, or an integer input.
struct Knob {
  std::string label;  ///< As `--max` names it, such as "ids.1".
  Bounds range;
  int64_t value;
  /// For the label's sake: the size that a value gives.
  int64_t factor = 1;
  int64_t offset = 0;
  int64_t integer_input = -1;
};

using Knobs = std::map<std::string, Knob>;

void add_size_knobs(const Call& base, const Method& program, const Method& source, Knobs& knobs) {
  for (size_t k = 0; k < base.inputs.size(); ++k) {
    const Shape& shape = source.graph.input_type(k).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<LinearSize> size = LinearSize::of(shape[axis]);
      if (!size) continue;
      const auto value_for = [&](int64_t length) {
        return floor_div(length - size->offset, size->factor);
      };
      const int64_t length = base.inputs[k].shape()[axis];
      const std::string label = fmt::format("{}.{}", source.interface.parameters[k].name, axis);
      Knob& knob = knobs
                       .try_emplace(size->symbol, Knob{label, size->bounds, value_for(length),
                                                       size->factor, size->offset})
                       .first->second;
      const Bounds taken = program.graph.input_type(k).shape[axis].bounds();
      knob.range.min =
          std::max(knob.range.min, value_for(std::max<int64_t>(taken.min, 0) + size->factor - 1));
      if (taken.max != kUnbounded) knob.range.max = std::min(knob.range.max, value_for(taken.max));
      if (knob.range.max == kUnbounded) continue;
      const int64_t others =
          std::max<int64_t>(base.inputs[k].element_count() / std::max<int64_t>(length, 1), 1);
      knob.range.max =
          std::min(knob.range.max, std::max(knob.value, value_for(kMostElements / others)));
    }
  }
}

void add_integer_knobs(const Call& base, const Method& source, Knobs& knobs) {
  for (const Node& node : source.graph.nodes) {
    const auto* measure = node.op.as<prim::Measure>();
    const auto* input =
        measure != nullptr ? source.graph[node.operands[0]].op.as<prim::Input>() : nullptr;
    if (input == nullptr || input->index >= std::ssize(base.inputs)) continue;
    Knob knob{.label = source.interface.parameters[input->index].name,
              .range = measure->symbol.bounds(),
              .value = widen<int64_t>(base.inputs[input->index])[0],
              .integer_input = input->index};
    if (knob.range.min == -kUnbounded) knob.range.min = std::min<int64_t>(knob.value, 0);
    if (knob.range.max > kMostElements) knob.range.max = kUnbounded;
    knobs.emplace(measure->symbol.symbol_name(), knob);
  }
}

/// Each knob alone, those together that look alike, since another compiler's program does not say
/// which sizes must agree, and all together.
std::vector<std::vector<std::string>> groups_of(const Knobs& knobs) {
  std::vector<std::vector<std::string>> groups;
  std::map<std::pair<int64_t, int64_t>, std::vector<std::string>> alike;
  std::vector<std::string> all;
  for (const auto& [symbol, knob] : knobs) {
    groups.push_back({symbol});
    alike[{knob.value, knob.range.max}].push_back(symbol);
    all.push_back(symbol);
  }
  for (const auto& [key, group] : alike) groups.push_back(group);
  groups.push_back(all);
  return groups;
}

/// New elements are drawn from the old ones, so that they are as valid, as tokens say.
Tensor resized(const Tensor& tensor, const Dims& shape) {
  if (shape == tensor.shape()) return tensor;
  const Tensor old = contiguous(tensor);
  Tensor result(old.dtype(), shape);
  const int64_t width = element_size(old.dtype());
  auto* bytes = static_cast<std::byte*>(result.mutable_data());
  std::fill_n(bytes, result.byte_count(), std::byte{});
  if (old.element_count() == 0 || result.element_count() == 0) return result;
  std::mt19937_64 generator(0);
  for (int64_t k = 0; k < result.element_count(); ++k) {
    const auto drawn = static_cast<int64_t>(generator() % old.element_count());
    std::memcpy(bytes + (k * width), static_cast<const std::byte*>(old.data()) + (drawn * width),
                width);
  }
  Layout from = Layout::of(old);
  Layout to = Layout::of(result);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    from.shape[axis] = to.shape[axis] = std::min(shape[axis], old.shape()[axis]);
  StridedCopy(to, from, width).run(bytes, old.data());
  return result;
}

Trial trial_at(const Dims& values, const Knobs& knobs, const Call& base, const Method& source) {
  Call call{base.inputs, std::nullopt, true};
  Bindings bindings;
  std::vector<std::string> changes;
  for (size_t k = 0; const auto& [symbol, knob] : knobs) {
    const int64_t value = values[k++];
    bindings.emplace(symbol, value);
    if (value == knob.value) continue;
    changes.push_back(fmt::format("{} = {}", knob.label, (value * knob.factor) + knob.offset));
    if (knob.integer_input >= 0) call.inputs[knob.integer_input] = to_tensor(value);
  }
  for (size_t k = 0; k < call.inputs.size(); ++k) {
    Dims shape;
    for (const Size& size : source.graph.input_type(k).shape)
      shape.push_back(size.substitute(bindings).value());
    call.inputs[k] = resized(call.inputs[k], shape);
  }
  return {fmt::format("{}", fmt::join(changes, ", ")), {call}};
}

}  // namespace

void add_successive_calls(Trial& trial) {
  while (trial.calls.size() < kSuccessiveCalls)
    trial.calls.push_back({trial.calls.back().inputs, std::nullopt, true});
}

std::vector<Trial> trials_at_ends(const Call& base, const Method& program, const Method& source) {
  Knobs knobs;
  add_size_knobs(base, program, source, knobs);
  add_integer_knobs(base, source, knobs);
  const auto lowest = [](const Knob& knob) { return knob.range.min; };
  // Where the lowest is 0, which many models refuse.
  const auto lowest_positive = [](const Knob& knob) {
    return knob.range.min == 0 && knob.range.max > 0 ? 1 : knob.range.min;
  };
  const auto highest = [](const Knob& knob) {
    return knob.range.max == kUnbounded ? (2 * std::max<int64_t>(knob.value, 0)) + 1
                                        : knob.range.max;
  };

  const auto values_with = [&](const std::vector<std::string>& group, int64_t (*end)(const Knob&)) {
    Dims values;
    for (const auto& [symbol, knob] : knobs)
      values.push_back(std::ranges::count(group, symbol) > 0 ? end(knob) : knob.value);
    return values;
  };
  std::set<Dims> tried = {values_with({}, lowest)};
  std::vector<Trial> trials;
  for (const auto end : {+lowest, +lowest_positive, +highest}) {
    for (const std::vector<std::string>& group : groups_of(knobs)) {
      const Dims values = values_with(group, end);
      if (tried.insert(values).second) trials.push_back(trial_at(values, knobs, base, source));
    }
  }
  return trials;
}

}  // namespace taper::checker
