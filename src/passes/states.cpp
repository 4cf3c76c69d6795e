#include "passes/states.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/check.h"
#include "graph/control.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

void freeze_unless(const std::set<std::string>& changing, Method& method) {
  std::vector<State>& states = method.interface.states;
  const auto is_frozen = [&](const State& state) { return !changing.contains(state.name); };
  if (std::ranges::none_of(states, is_frozen)) return;

  Builder builder;
  Values inputs;
  inputs.reserve(method.graph.inputs.size());
  for (size_t k = 0; k < method.interface.parameters.size(); ++k)
    inputs.push_back(builder.input(method.graph.input_type(k)));
  for (const State& state : states) {
    inputs.push_back(is_frozen(state) ? builder.constant(state.initial_value, state.name)
                                      : builder.input(method.graph.input_type(inputs.size())));
  }
  const Values results = inline_graph(builder, method.graph, inputs);
  Values outputs(results.begin(), results.begin() + method.output_count());
  for (size_t k = 0; k < states.size(); ++k) {
    if (!is_frozen(states[k])) outputs.push_back(results[method.output_count() + k]);
  }
  method.graph = builder.finish(outputs);
  std::erase_if(states, is_frozen);
}

/// Whether the node is a constant that a small state already holds, as is the scale that a frozen
/// observer chooses again in each call.
bool restates(const Graph& graph, NodeId id, const Tensor& initial) {
  constexpr int64_t kMostCompared = 1 << 16;
  if (!graph[id].is_constant || initial.element_count() > kMostCompared) return false;
  const Tensor written = Tensor::copy_of(evaluate_constant(graph, id));
  const Tensor held = Tensor::copy_of(initial);
  return describe(written) == describe(held) &&
         (held.byte_count() == 0 ||
          std::memcmp(written.data(), held.data(), held.byte_count()) == 0);
}

std::set<std::string> find_changing(const std::vector<Method>& methods) {
  std::set<std::string> changing;
  for (const Method& method : methods) {
    const Interface& interface = method.interface;
    for (size_t k = 0; k < interface.states.size(); ++k) {
      const NodeId next = method.graph.outputs[method.output_count() + k];
      if (next != method.graph.inputs[interface.parameters.size() + k] &&
          !restates(method.graph, next, interface.states[k].initial_value))
        changing.insert(interface.states[k].name);
    }
  }
  return changing;
}

}  // namespace

std::vector<State> settle_states(std::vector<Method>& methods) {
  const std::set<std::string> changing = find_changing(methods);
  std::vector<State> shared;
  std::map<std::string, size_t> positions;
  for (Method& method : methods) {
    for (const std::string& name : method.interface.constant_names) {
      if (!changing.contains(name)) continue;
      throw Error(ErrorKind::Unsupported,
                  fmt::format("'{}' reads '{}' as a constant, and another method changes it",
                              method.name, name),
                  "", "make it a buffer, with register_buffer");
    }
    freeze_unless(changing, method);
    for (State& state : method.interface.states) {
      const auto [known, is_new] = positions.try_emplace(state.name, shared.size());
      const auto first = shared.begin() + static_cast<int64_t>(known->second);
      if (is_new) {
        shared.push_back(state);
      } else if (describe(first->initial_value) == describe(state.initial_value)) {
        state = *first;
      } else {
        fail(ErrorKind::InvalidArgument,
             "methods share the buffer '{}', which is {} in '{}' but {} in an earlier one",
             state.name, describe(state.initial_value), method.name,
             describe(first->initial_value));
      }
    }
  }
  // What became constant may have switched off the branch that wrote another state.
  return find_changing(methods).size() < changing.size() ? settle_states(methods) : shared;
}

}  // namespace taper
