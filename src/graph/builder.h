#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace taper {

class Builder;

/// A node's result while its graph is being built. ops.h has the operations on it.
class Value {
 public:
  Value(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }
  const Node& node() const;
  Value operand(size_t index) const { return {*builder_, node().operands.at(index)}; }
  std::vector<Value> operands() const;
  /// The value's primitive, or null if that is no `P`.
  template <typename P>
  const P* as() const {
    return node().op.as<P>();
  }
  bool is_constant() const { return node().is_constant; }

  DType dtype() const { return node().type.dtype; }
  const Shape& shape() const { return node().type.shape; }
  int64_t rank() const { return node().type.rank(); }
  /// A negative axis counts from the end.
  const Size& size(int64_t axis) const;

  bool operator==(const Value&) const = default;

 private:
  Builder* builder_;
  NodeId id_;
};

using Values = std::vector<Value>;

/// Makes a graph, and checks each node as it is added. Asked for a node that it already has, it
/// returns that one, so equal values compare equal.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Adds the graph's next input.
  Value input(TensorType type);
  Value constant(Tensor tensor) { return add(prim::Constant{std::move(tensor)}, {}); }
  Value constant(Tensor tensor, std::string name);
  /// A view or cast that changes nothing gives its operand back.
  Value add(Primitive op, const std::vector<Value>& operands);
  /// As `add`, for a node of another graph, whose operands now name values here of the same types
  /// as they had there. It is moved, and its type is not inferred again.
  Value adopt(Node node);

  const Origins& origins() const { return origins_; }
  /// The origins of the nodes added from now on.
  void set_origins(const Origins& origins) { origins_ = origins; }
  void replace_origins(Value value, Origins origins) {
    graph_.nodes[value.id()].origins = std::move(origins);
  }

  /// Everything added so far, without outputs.
  const Graph& graph() const { return graph_; }
  /// The graph of `outputs`, less the nodes that they do not need. All inputs and effects stay.
  Graph finish(const std::vector<Value>& outputs) const;
  /// The same, but of the effects only those in `kept` stay.
  Graph finish(const std::vector<Value>& outputs, std::vector<NodeId> kept) const&;
  Graph finish(const std::vector<Value>& outputs, std::vector<NodeId> kept) &&;

  using Tracer = std::function<std::vector<Value>(const std::vector<Value>& parameters)>;
  /// What a tracer built, as a graph whose inputs are `captured` and then the parameters.
  struct Traced {
    Graph graph;
    std::vector<Value> captured;
  };
  /// Calls `tracer`, which may use any earlier value, and takes the nodes that it adds back out.
  /// Its values are invalid afterwards. Constants are copied rather than captured.
  Traced trace(const std::vector<TensorType>& parameters, const Tracer& tracer);
  bool is_tracing() const { return tracing_ > 0; }

  /// The name, or one like it if this builder has given that out before.
  std::string unique_symbol(const std::string& name);

 private:
  /// A node's place in the hash table.
  struct Entry {
    size_t hash;
    NodeId earlier;  ///< In the same bucket, or -1.
  };

  /// Counts a request for a node, and gives its hash.
  size_t request(const Primitive& op, std::span<const NodeId> operands);
  /// Or -1.
  NodeId find(size_t hash, const Primitive& op, std::span<const NodeId> operands) const;
  Value insert(size_t hash, Node node);
  size_t bucket_of(size_t hash) const;

  Graph graph_;
  Origins origins_;
  std::vector<Entry> entries_;                                 ///< By node.
  std::vector<NodeId> buckets_ = std::vector<NodeId>(64, -1);  ///< The latest node of each.
  /// The symbols' names, each with the last suffix that was added to make another name of it.
  std::map<std::string, int64_t> symbols_;
  int64_t tracing_ = 0;
  int64_t requests_ = 0;
};

/// Some of a graph's nodes as a graph of their own. Its inputs stand for the nodes that `inputs`
/// ends up listing: first what the members and outputs need from outside, then those given.
/// Constants from outside are copied.
Graph extract(const Graph& whole, const std::vector<NodeId>& members,
              const std::vector<NodeId>& outputs, std::vector<NodeId>& inputs);

inline const Node& Value::node() const { return builder_->graph()[id_]; }

/// An axis in [0, rank), from one that may count from the end. Like PyTorch, it lets 0 and -1 pass
/// for rank 0.
int64_t wrap_axis(int64_t axis, int64_t rank);

}  // namespace taper
