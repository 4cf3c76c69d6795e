#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/memory.h"
#include "graph/graph.h"

namespace taper {

/// An input of a method.
struct Parameter {
  std::string name;
  /// For a Python number that export baked into the graph: the only value that a call may pass.
  std::optional<Tensor> baked_value = {};
};

/// A buffer that lives on between calls. Methods share the states that have the same name.
struct State {
  std::string name;
  /// If it is all zeros and the method changes it, importers give one zero with strides of 0.
  Tensor initial_value;
};

/// What a constant method gives, such as a model's longest sequence.
using Literal = std::variant<bool, int64_t, double, std::string>;

/// A number as a rank-0 tensor, and text as its bytes.
Tensor to_tensor(const Literal& literal);

/// What `taper compile --quantize` says of a method that it made.
struct Quantization {
  std::string format;  ///< As it was asked for, such as "int4".
  /// An engine may round the input of each layer with a quantized weight to so many bits: 8 in
  /// groups, 16, or 32. Under 32, it may also compute as `Precision::Float16` allows between those
  /// layers.
  int64_t activation_bits = 32;
  /// As `QuantizationReport::output_error`.
  std::optional<double> error = {};
};

/// What a method's caller sees of its graph. Each size of an input is fixed or a `LinearSize`.
/// The graph's inputs are the parameters and then the
/// states. Its outputs are the method's, and then the new value of each state.
struct Interface {
  std::vector<Parameter> parameters;
  std::vector<State> states;
  /// The stored tensors that it reads and that are not buffers, and so can never become state.
  std::set<std::string> constant_names;
  /// Where Python's None stands among the flattened inputs and outputs. It has no tensor, but a
  /// `.pte` keeps its place. Ascending.
  Dims none_inputs;
  Dims none_outputs;
  /// The `none_inputs` that were text, on which export has already acted.
  std::map<int64_t, std::string> text_inputs;
  /// The name of each of the method's outputs, with "" for one that has none. It may be empty.
  std::vector<std::string> output_names;
  /// The parameters whose new values are the first outputs.
  Dims mutated_parameters;
  /// The dtypes of the parameters and the outputs, by index, of which the graph has encodings.
  std::map<int64_t, DType> encoded_inputs;
  std::map<int64_t, DType> encoded_outputs;
  /// The outputs, by index, that a `.pte` holds as Python values rather than as tensors.
  std::map<int64_t, Literal> literal_outputs;
  /// The values that the inputs' symbols had at export, where the file keeps them.
  Bindings example_sizes;
  /// The inputs' symbols that may be 0 though their exported range starts at 2.
  std::set<std::string> widened_symbols;
  /// PyTorch's own name, such as "s77", of each symbol that is named after the user's `Dim`.
  std::map<std::string, std::string> pytorch_symbols;
  /// Reads the inputs that the model was exported with. It may be empty.
  std::function<std::optional<std::vector<Tensor>>()> example_inputs;
  /// How the flattened inputs and outputs nest in Python, as PyTorch serializes that.
  std::string input_tree;
  std::string output_tree;
  std::optional<Quantization> quantization;
};

struct Method {
  std::string name;
  Interface interface;
  Graph graph;

  int64_t output_count() const { return std::ssize(graph.outputs) - std::ssize(interface.states); }
  /// As the caller has them.
  TensorType input_type(int64_t index) const;
  TensorType output_type(int64_t index) const;
};

/// What an importer makes of a file, and what the emitter takes.
struct Model {
  std::vector<Method> methods;
  /// The file holds a Vulkan payload, so by default the model runs on a GPU if there is one.
  bool is_for_gpu = false;
  /// The file holds an OpenVINO payload, which can be run but not looked into.
  bool has_opaque_parts = false;
  /// The files in which its constants lie. Read those only `while_unchanged`.
  std::vector<Bytes> files = {};
  /// What `Program::file` gives, by name.
  std::map<std::string, Bytes, std::less<>> stored_files = {};

  /// The fewest `Quantization::activation_bits` that all methods with inputs allow.
  int64_t activation_bits() const;
};

}  // namespace taper
