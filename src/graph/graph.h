#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/primitives.h"
#include "taper/error.h"

namespace taper {

/// An operator call in the user's model. What is unknown is empty.
struct Origin {
  std::string op = {};    ///< "aten.conv2d.default"
  std::string file = {};  ///< "model.py"
  int64_t line = 0;
  std::string code = {};      ///< The text of that line.
  std::string module = {};    ///< "encoder.layers.0"
  int64_t instruction = -1;   ///< Its place in the `.pte` that it was read from.
  int64_t debug_handle = -1;  ///< Which call of that instruction's delegate it is.
};

/// Such as "model.py:41 in encoder.whiten:  w = f(x)".
std::string to_string(const Origin& origin);

/// All the calls that went into a node. The first names the node in messages.
using Origins = std::vector<std::shared_ptr<const Origin>>;

/// Appends those of `more` that are new.
void merge_origins(Origins& origins, const Origins& more);
std::string location_of(const Origins& origins);
/// The error, placed at `origins` unless it already has a location.
Error located(const Error& error, const Origins& origins);

/// A node's position in its graph, which also stands for its result.
using NodeId = int64_t;

struct Node {
  Primitive op;
  std::vector<NodeId> operands;
  TensorType type;
  /// It depends on no input and no varying size. Its value is computed when something needs it.
  bool is_constant = false;
  Origins origins;
  /// How many views in a row end here.
  int64_t view_depth = 0;
};

/// A function of tensors. Operands come before their users. Made by a `Builder`.
struct Graph {
  std::deque<Node> nodes;
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;

  int64_t size() const { return std::ssize(nodes); }
  const Node& operator[](NodeId id) const { return nodes[id]; }
  const TensorType& input_type(size_t index) const { return nodes[inputs[index]].type; }
  const TensorType& output_type(size_t index) const { return nodes[outputs[index]].type; }
};

/// The type of the primitive's result. Throws if the operands cannot be right for it.
TensorType infer_type(const Primitive& op, std::span<const TensorType* const> operands);
/// Whether operands that `infer_type` takes are right at all sizes in their ranges, and not just at
/// some. False if it cannot tell.
bool holds_at_every_size(const Primitive& op, std::span<const TensorType* const> operands);

/// The node that it is a view of, through any number of them, or else itself.
NodeId behind_views(const Graph& graph, NodeId id);
/// The name of the weight that a constant node holds in some layout or type. One that is computed
/// is called after the largest of its sources, as in "conv.weight_folded". It may be empty.
std::string constant_name(const Graph& graph, NodeId id);
/// The 16-bit type of which a float32 value is a cast, or views of one.
std::optional<DType> widened_from(const Graph& graph, NodeId id);

/// Whether it is an `Opaque`, or a result of one.
bool is_opaque(const Graph& graph, NodeId id);

/// The nodes that run whether or not anything uses them, in order, from `first` on.
std::vector<NodeId> effects(const Graph& graph, NodeId first = 0);
/// The symbols that sizes in the graph and its bodies depend on. It must be given their values, so
/// those that it binds itself are left out.
Symbols symbols_in(const Graph& graph);
/// How often each node is an operand or an output. An effect has one use.
std::vector<int64_t> count_uses(const Graph& graph);

/// The nodes that `roots` depend on, themselves included, in order. None before `first` is added.
std::vector<NodeId> ancestors(const Graph& graph, std::span<const NodeId> roots, NodeId first = 0);

/// Throws unless the graph is well formed, and each node has the type that its rule gives.
void verify(const Graph& graph);

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace taper
