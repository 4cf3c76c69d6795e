// Where the values of a graph lie while an engine plans it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/layout.h"
#include "graph/graph.h"

namespace taper {

/// A strided view of one of a plan's buffers.
struct Place {
  size_t buffer = 0;
  DType dtype = DType::Float32;
  Layout layout;

  Place with(Layout other) const { return {buffer, dtype, std::move(other)}; }
  const Dims& shape() const { return layout.shape; }
  const Dims& strides() const { return layout.strides; }
};

/// No pass assigns layouts. Each value has strides, so views cost nothing; a kernel asks for the
/// order that it needs, and gets a copy only if the value is not in that order already.
class Placement {
 public:
  /// `in_place` is from `find_updates_in_place`.
  Placement(const Graph& graph, std::vector<bool> in_place)
      : graph_(graph),
        in_place_(std::move(in_place)),
        places_(graph.size()),
        outputs_(graph.outputs.begin(), graph.outputs.end()) {}
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;
  virtual ~Placement() = default;

  const Graph& graph() const { return graph_; }
  Dims shape(NodeId id) const { return fixed_dims(graph_[id].type.shape); }
  /// Whether the caller gets the value, in which case contiguous order saves a copy.
  bool is_output(NodeId id) const { return outputs_.contains(id); }

  /// The value as it lies.
  Place place(NodeId id);
  /// The value without gaps, with its axes nested in `order`.
  Place dense(NodeId id, const Dims& order);
  Place contiguous(NodeId id) { return dense(id, identity_order(graph_[id].type.rank())); }
  /// The value with adjacent elements along its last axis.
  Place in_rows(NodeId id);
  /// The order in memory of the value with most distinct elements.
  Dims dominant_order(std::span<const NodeId> values);

  /// Allocates a node's value, and defines the node as that.
  Place result(NodeId id, const Dims& order);
  void define(NodeId id, Place place) { places_[id] = std::move(place); }
  void define_view(NodeId id);
  /// Defines an `Update` or a `Scatter` as a tensor that holds its first operand, with the axes in
  /// `order`. Where it can, that is the operand itself.
  Place result_over_operand(NodeId id, const Dims& order);

  virtual Place allocate(DType dtype, const Dims& shape, const Dims& order) = 0;
  /// `from` broadcasts to `to`.
  virtual void copy(const Place& to, const Place& from) = 0;

 protected:
  virtual Place load_constant(NodeId id) = 0;
  virtual Place load_dense_constant(NodeId id, const Dims& order) = 0;
  /// Called whenever a kernel asks for a place.
  virtual Place touch(Place place) { return place; }
  /// Whether other values than views of it may lie in the same memory, so that it must stay as it
  /// is.
  virtual bool is_shared(const Place& /*place*/) const { return false; }

 private:
  const Graph& graph_;
  std::vector<bool> in_place_;
  std::vector<std::optional<Place>> places_;
  std::set<NodeId> outputs_;
  std::map<std::pair<NodeId, Dims>, Place> copies_;
};

}  // namespace taper
