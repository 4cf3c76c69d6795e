#include "runtime/method_runner.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/encodings.h"
#include "base/layout.h"

namespace taper {
namespace {

/// The addresses of some bytes.
Interval range_at(const void* data, int64_t bytes) {
  const auto begin = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data));
  return {begin, begin + bytes};
}

bool overlap(Interval a, Interval b) { return std::max(a.begin, b.begin) < std::min(a.end, b.end); }

/// Whether an output's memory, with all its room, holds any of a contiguous tensor.
bool overlap(const Tensor& output, const TensorView& other) {
  return overlap(range_at(output.data(), output.capacity() * element_size(output.dtype())),
                 range_at(other.data(), other.byte_count()));
}

void fit_buffer(size_t index, const FixedType& type, Tensor& buffer) {
  if (type.matches(buffer) && buffer.is_contiguous()) return;
  if (buffer.dtype() != type.dtype || buffer.capacity() < product(type.shape) ||
      !buffer.is_contiguous()) {
    fail(ErrorKind::InvalidArgument, "output {} is {}{}, and its buffer is {}{}", index,
         to_string(type.dtype), to_string(type.shape), buffer.is_contiguous() ? "" : "a strided ",
         describe(buffer));
  }
  buffer.resize(type.shape);
}

}  // namespace

MethodRunner::MethodRunner(const Method& method, const Engines& engines, StateStore& state,
                           int64_t loop_limit)
    : method_(method),
      environment_{.engines = engines, .loop_limit = loop_limit},
      checker_(method, environment_.sizes),
      interpreter_(method.graph, std::ssize(method.interface.states), with_input_symbols()),
      input_data_(method.interface.parameters.size()),
      output_data_(method.output_count()) {
  for (const State& own : method.interface.states) {
    output_data_.push_back(state.address_of(own.name));
    input_data_.push_back(output_data_.back());
  }
}

/// They are all the symbols that there are before the interpreter adds its own.
Environment& MethodRunner::with_input_symbols() {
  for (const auto& [name, value] : environment_.sizes) environment_.input_symbols.insert(name);
  return environment_;
}

std::span<const FixedType> MethodRunner::start(std::span<const TensorView> inputs,
                                               std::span<const Tensor> outputs,
                                               std::vector<Tensor>& kept,
                                               std::vector<Event>* events) {
  checker_.check(inputs);
  environment_.iterations = 0;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto overwrites_it = [&](const Tensor& output) {
      return output.is_borrowed() && overlap(output, inputs[k]);
    };
    const bool is_usable =
        inputs[k].is_contiguous() && std::ranges::none_of(outputs, overwrites_it);
    input_data_[k] =
        is_usable ? inputs[k].data() : kept.emplace_back(Tensor::copy_of(inputs[k])).data();
  }
  return interpreter_.start(input_data_, events).first(method_.output_count());
}

void MethodRunner::prepare(std::span<const TensorView> inputs) {
  std::vector<Tensor> kept;
  start(inputs, {}, kept, nullptr);
}

void MethodRunner::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                       std::vector<Event>* events) {
  std::vector<Tensor> kept;
  std::span<const FixedType> types = start(inputs, outputs, kept, events);
  if (!method_.interface.encoded_outputs.empty()) {
    output_types_.assign(types.begin(), types.end());
    for (const auto& [k, dtype] : method_.interface.encoded_outputs) {
      output_types_[k].dtype = dtype;
      if (is_complex(dtype)) output_types_[k].shape.pop_back();
    }
    types = output_types_;
  }
  place_outputs(types, inputs, outputs, kept);
  interpreter_.finish(output_data_, events);
}

void MethodRunner::place_outputs(std::span<const FixedType> types,
                                 std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                                 std::vector<Tensor>& replaced) {
  for (; outputs.size() > types.size(); outputs.pop_back()) {
    if (outputs.back().is_borrowed()) {
      fail(ErrorKind::InvalidArgument, "got {} output buffers, but '{}' has {} output{}",
           outputs.size(), method_.name, types.size(), types.size() == 1 ? "" : "s");
    }
    replaced.push_back(std::move(outputs.back()));
  }
  outputs.resize(types.size());
  for (size_t k = 0; k < outputs.size(); ++k) {
    Tensor& output = outputs[k];
    const auto is_read = [&](const TensorView& input) {
      return overlap(range_at(output.data(), output.byte_count()), range_at(input.data(), 1));
    };
    if (output.is_borrowed()) {
      fit_buffer(k, types[k], output);
    } else if (!output.is_exclusive() || !types[k].matches(output) ||
               std::ranges::any_of(inputs, is_read)) {
      replaced.push_back(std::exchange(output, Tensor(types[k].dtype, types[k].shape)));
    }
    output_data_[k] = output.mutable_data();
  }

  for (size_t k = 0; k < outputs.size(); ++k) {
    if (!outputs[k].is_borrowed()) continue;
    for (size_t other = 0; other < outputs.size(); ++other) {
      if (other != k && overlap(range_at(outputs[k].data(), outputs[k].byte_count()),
                                range_at(outputs[other].data(), outputs[other].byte_count())))
        fail(ErrorKind::InvalidArgument, "the buffers of outputs {} and {} overlap", k, other);
    }
  }
}

}  // namespace taper
