#pragma once

#include <span>
#include <vector>

#include "runtime/input_check.h"
#include "runtime/interpreter.h"
#include "runtime/state_store.h"

namespace taper {

/// Calls one method of a session: checks the inputs, finds memory for the outputs, and has the
/// interpreter run the graph on the session's state.
class MethodRunner {
 public:
  MethodRunner(const Method& method, const Engines& engines, StateStore& state, int64_t loop_limit);

  /// As `Session::run`. Appends to `events`, unless that is null.
  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           std::vector<Event>* events);
  /// As `Session::prepare`.
  void prepare(std::span<const TensorView> inputs);

  const Interpreter& interpreter() const { return interpreter_; }

 private:
  Environment& with_input_symbols();
  /// As `Interpreter::start`. `kept` gets copies of the inputs that cannot be read where they lie.
  std::span<const FixedType> start(std::span<const TensorView> inputs,
                                   std::span<const Tensor> outputs, std::vector<Tensor>& kept,
                                   std::vector<Event>* events);
  /// Moves to `replaced` the tensors that it takes out of `outputs`, which may be inputs.
  void place_outputs(std::span<const FixedType> types, std::span<const TensorView> inputs,
                     std::vector<Tensor>& outputs, std::vector<Tensor>& replaced);

  const Method& method_;
  Environment environment_;
  InputChecker checker_;
  Interpreter interpreter_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  /// As the caller has them, if that differs from the graph.
  std::vector<FixedType> output_types_;
};

}  // namespace taper
