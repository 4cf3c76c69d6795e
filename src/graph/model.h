#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// An input of a method.
struct Parameter {
  std::string name;
  /// For a Python number that export baked into the graph: the only value that a call may pass.
  std::optional<Tensor> baked_value = {};
};

/// A buffer that a method mutates, and that lives on between calls.
struct State {
  std::string name;
  Tensor initial_value;
};

/// What a method's caller sees of its graph. The graph's inputs are the parameters and then the
/// states. Its outputs are the method's, and then the new value of each state.
struct Interface {
  std::vector<Parameter> parameters;
  std::vector<State> states;
  /// Where Python's None stands among the flattened inputs and outputs. It has no tensor, but a
  /// `.pte` keeps its place. Ascending.
  Dims none_inputs;
  Dims none_outputs;
  /// How the flattened inputs and outputs nest in Python, as PyTorch serialises that.
  std::string input_tree;
  std::string output_tree;
};

struct Method {
  std::string name;
  Interface interface;
  Graph graph;

  int64_t output_count() const { return std::ssize(graph.outputs) - std::ssize(interface.states); }
};

/// What any reader makes of a file, and what any writer takes.
struct Model {
  std::vector<Method> methods;
};

/// Graphs and sessions take sizes that vary, but the readers and the writer do not.
[[noreturn]] inline void refuse_dynamic_sizes() {
  throw Error(ErrorKind::Unsupported, "it has dynamic sizes, which are not supported", "",
              "export it without dynamic_shapes");
}

}  // namespace taper
