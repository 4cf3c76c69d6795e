#include "tools/checker/trials.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "base/elements.h"
#include "base/integers.h"
#include "base/layout.h"
#include "base/strided_copy.h"
#include "graph/encodings.h"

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
      // Another compiler need not take an empty input that the export does not promise.
      if (source.interface.widened_symbols.contains(size->symbol))
        knob.range.min = std::max<int64_t>(knob.range.min, 1);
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

/// The input that a node's one element is, such as `position` for `position[0].item()`.
const prim::Input* input_behind(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!is_integer(node.type.dtype) ||
      !std::ranges::all_of(node.type.shape, [](const Size& size) { return size == 1; }))
    return nullptr;
  if (node.op.is_view() || node.op.is<prim::Cast>()) return input_behind(graph, node.operands[0]);
  return node.op.as<prim::Input>();
}

/// By input: the range of each that is used as a size.
std::map<int64_t, Bounds> integer_ranges(const Method& program, const Method& source) {
  std::map<int64_t, Bounds> ranges;
  for (const Method* method : {&source, &program}) {
    for (const Node& node : method->graph.nodes) {
      const auto* measure = node.op.as<prim::BindSymbol>();
      const auto* input =
          measure != nullptr ? input_behind(method->graph, node.operands[0]) : nullptr;
      if (input == nullptr || input->index >= std::ssize(source.interface.parameters)) continue;
      const Bounds taken = measure->symbol.bounds();
      Bounds& range = ranges.try_emplace(input->index, taken).first->second;
      range = {std::max(range.min, taken.min), std::min(range.max, taken.max)};
    }
  }
  return ranges;
}

void add_integer_knobs(const Call& base, const Method& program, const Method& source,
                       Knobs& knobs) {
  for (const auto& [input, range] : integer_ranges(program, source)) {
    Knob knob{.label = source.interface.parameters[input].name,
              .range = range,
              .value = widen<int64_t>(base.inputs[input])[0],
              .integer_input = input};
    if (knob.range.min == -kUnbounded) knob.range.min = std::min<int64_t>(knob.value, 0);
    if (knob.range.max > kMostElements) knob.range.max = kUnbounded;
    knobs.emplace(fmt::format("input {}", input), knob);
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
    if (knob.integer_input < 0) continue;
    Tensor& input = call.inputs[knob.integer_input];
    input = narrow(std::vector{value}, input.dtype(), input.shape());
  }
  for (size_t k = 0; k < call.inputs.size(); ++k) {
    Dims shape;
    for (const Size& size : source.graph.input_type(k).shape)
      shape.push_back(size.substitute(bindings).value());
    call.inputs[k] =
        view_encoded(resized(view_encoding(call.inputs[k]), shape), call.inputs[k].dtype());
  }
  return {fmt::format("{}", fmt::join(changes, ", ")), {call}};
}

/// Other values that very likely mean the same kind of thing, or nothing. A lone integer grows, up
/// to `most`.
std::optional<Tensor> varied(const Tensor& tensor, int64_t most) {
  if (tensor.element_count() == 0 || tensor.dtype() == DType::Bool) return std::nullopt;
  if (is_encoded(tensor.dtype())) {
    const std::optional<Tensor> other = varied(decode(tensor), most);
    return other ? std::optional(encode(*other, tensor.dtype())) : std::nullopt;
  }
  if (is_float(tensor.dtype())) {
    // Halves are exact, and keep signs and order.
    std::vector<double> values = widen<double>(tensor);
    for (double& value : values) value /= 2;
    return narrow(values, tensor.dtype(), tensor.shape());
  }
  std::vector<int64_t> values = widen<int64_t>(tensor);
  if (values.size() == 1 && values[0] < most) {
    ++values[0];  // As a decoder's position does.
  } else if (std::ranges::max(values) <= 1 || std::ranges::is_sorted(values)) {
    return std::nullopt;  // The order of a mask or of offsets is part of their contract.
  } else {
    std::ranges::rotate(values, values.begin() + 1);
  }
  return narrow(values, tensor.dtype(), tensor.shape());
}

/// A stale or baked-in input shows only when the values change.
std::optional<Trial> trial_of_other_values(const Call& base, const Method& program,
                                           const Method& source, bool has_state) {
  const std::map<int64_t, Bounds> ranges = integer_ranges(program, source);
  Trial trial{"other values", {}};
  Call call{base.inputs, std::nullopt, true};
  if (has_state) trial.calls.push_back(call);
  do {
    bool has_changed = false;
    for (int64_t k = 0; k < std::ssize(call.inputs); ++k) {
      if (source.interface.parameters[k].baked_value) continue;
      const std::optional<Tensor> other =
          varied(call.inputs[k], ranges.contains(k) ? ranges.at(k).max : kMostElements);
      has_changed |= other.has_value();
      call.inputs[k] = other.value_or(call.inputs[k]);
    }
    if (!has_changed && trial.calls.size() <= 1) return std::nullopt;
    trial.calls.push_back(call);
  } while (has_state && trial.calls.size() < kSuccessiveCalls);
  return trial;
}

void add_successive_calls(Trial& trial) {
  while (trial.calls.size() < kSuccessiveCalls)
    trial.calls.push_back({trial.calls.back().inputs, std::nullopt, true});
}

std::vector<Trial> trials_at_ends(const Call& base, const Method& program, const Method& source) {
  Knobs knobs;
  add_size_knobs(base, program, source, knobs);
  add_integer_knobs(base, program, source, knobs);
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

}  // namespace

std::vector<Trial> plan_trials(Trial given, const Method& program, const Method& source,
                               bool has_state) {
  const Call base = given.calls[0];
  std::vector<Trial> trials = trials_at_ends(base, program, source);
  if (has_state) {
    // Expected outputs belong to the given calls alone.
    if (base.expected) {
      trials.insert(trials.begin(), {"successive calls", {{base.inputs, std::nullopt, true}}});
    } else {
      add_successive_calls(given);
    }
    std::ranges::for_each(trials, add_successive_calls);
  }
  trials.insert(trials.begin(), std::move(given));
  if (std::optional<Trial> other = trial_of_other_values(base, program, source, has_state))
    trials.push_back(std::move(*other));
  return trials;
}

}  // namespace taper::checker
